// RUN: pliant-opt --pack-weights %s | FileCheck %s

!x = !pl.tensor<f32[n, 2]>
!w = !pl.tensor<f32[2, 2]>

// CHECK-LABEL: ["shared", "plain"]
pl.model(%x "x": !x) -> ["shared", "plain"] {
  // CHECK-NEXT: %[[PACKED:.*]] = pl.constant packed
  // CHECK-NEXT: %[[PLAIN:.*]] = pl.constant <f32
  %w = pl.constant <f32 [1.0, 2.0, 3.0, 4.0]> : !w
  // CHECK-NEXT: pl.matmul packed %arg0, %[[PACKED]]
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  // CHECK-NEXT: pl.matmul packed %{{.*}}, %[[PACKED]]
  %1 = pl.matmul %0, %w : (!x, !w) -> !x
  // CHECK-NEXT: pl.matmul packed %[[PLAIN]], %[[PACKED]]
  %2 = pl.matmul %w, %w : (!w, !w) -> !w
  pl.yield %1, %2 : !x, !w
}

// CHECK-LABEL: ["batched", "empty"]
// CHECK-NOT: packed
pl.model(%x "x": !pl.tensor<f32[1, n, 2]>, %y "y": !x) -> ["batched", "empty"] {
  %w = pl.constant <f32 [1.0, 2.0]> : !pl.tensor<f32[1, 2, 1]>
  %0 = pl.matmul %x, %w : (!pl.tensor<f32[1, n, 2]>, !pl.tensor<f32[1, 2, 1]>) -> !pl.tensor<f32[1, n, 1]>
  %e = pl.constant <f32 []> : !pl.tensor<f32[2, 0]>
  %1 = pl.matmul %y, %e : (!x, !pl.tensor<f32[2, 0]>) -> !pl.tensor<f32[n, 0]>
  pl.yield %0, %1 : !pl.tensor<f32[1, n, 1]>, !pl.tensor<f32[n, 0]>
}
