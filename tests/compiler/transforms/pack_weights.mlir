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

!table = !pl.tensor<f32[3, 2]>
!head = !pl.tensor<f32[2, 3]>
!y = !pl.tensor<f32[n, 3]>
!ids = !pl.tensor<i64[n, 2]>

// CHECK-LABEL: ["tied"]
pl.model(%i "i": !ids, %j "j": !ids) -> ["tied"] {
  // CHECK-NEXT: %[[PACKED:.*]] = pl.constant packed
  %table = pl.constant <f32 [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : !table
  %head = pl.constant <f32 [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]> : !head
  // CHECK-NEXT: pl.gather [1, -1] %[[PACKED]], %arg0 :
  %0 = pl.gather [-1, 1] %table, %i : (!table, !ids) -> !x
  // CHECK-NEXT: pl.gather [-1, -1] %[[PACKED]], %arg1, %arg0 :
  %1 = pl.gather [-1, -1] %table, %i, %j : (!table, !ids, !ids) -> !x
  // CHECK-NEXT: pl.gather [-1, 1] %[[PACKED]], %arg0 :
  %2 = pl.gather [-1, 1] %head, %i : (!head, !ids) -> !x
  %3 = pl.map add %0, %1 : (!x, !x) -> !x
  %4 = pl.map add %2, %3 : (!x, !x) -> !x
  // CHECK: pl.matmul packed %{{.*}}, %[[PACKED]]
  %5 = pl.matmul %4, %head : (!x, !head) -> !y
  pl.yield %5 : !y
}

// One table differs from the transpose in its last element, and one has the weight's bytes.
// CHECK-LABEL: ["untied"]
pl.model(%i "i": !ids) -> ["untied"] {
  // CHECK-NEXT: pl.constant packed
  // CHECK-NEXT: %[[NEAR:.*]] = pl.constant <f32
  // CHECK-NEXT: %[[RESHAPED:.*]] = pl.constant <f32
  %near = pl.constant <f32 [1.0, 2.0, 3.0, 4.0, 5.0, 7.0]> : !table
  %reshaped = pl.constant <f32 [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]> : !table
  %head = pl.constant <f32 [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]> : !head
  // CHECK-NEXT: pl.gather [-1, 1] %[[NEAR]]
  %0 = pl.gather [-1, 1] %near, %i : (!table, !ids) -> !x
  // CHECK-NEXT: pl.gather [-1, 1] %[[RESHAPED]]
  %1 = pl.gather [-1, 1] %reshaped, %i : (!table, !ids) -> !x
  %2 = pl.map add %0, %1 : (!x, !x) -> !x
  %3 = pl.matmul %2, %head : (!x, !head) -> !y
  pl.yield %3 : !y
}

// A half table is read from the f32 weight that it was widened to.
// CHECK-LABEL: ["half", "product"]
pl.model(%i "i": !ids, %x "x": !x) -> ["half", "product"] {
  // CHECK-NEXT: %[[WIDE:.*]] = pl.constant packed
  // CHECK-NEXT: %[[ROWS:.*]] = pl.gather [1, -1] %[[WIDE]]
  // CHECK-NEXT: pl.map cast %[[ROWS]] : (!pl.tensor<f32{{.*}}>) -> !pl.tensor<f16
  %table = pl.constant <f16 [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : !pl.tensor<f16[3, 2]>
  %head = pl.constant <f32 [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]> : !head
  %0 = pl.gather [-1, 1] %table, %i : (!pl.tensor<f16[3, 2]>, !ids) -> !pl.tensor<f16[n, 2]>
  %1 = pl.matmul %x, %head : (!x, !head) -> !y
  pl.yield %0, %1 : !pl.tensor<f16[n, 2]>, !y
}
