// RUN: pliant-opt --fuse-elementwise --fuse-compute %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, 8]>
!w = !pl.tensor<f32[8, 8]>
!heads = !pl.tensor<f32[2, n, 4]>

// CHECK-LABEL: ["heads"]
pl.model(%x "x": !x, %w "w": !w, %bias "bias": !pl.tensor<f32[1, 8]>) -> ["heads"] {
  // CHECK: pl.fusion matmul(%arg0, %arg1, %arg2) {{.*}} -> !pl.tensor<f32[2, n, 4]>
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  %1 = pl.broadcast %bias : (!pl.tensor<f32[1, 8]>) -> !x
  %2 = pl.map add %0, %1 : (!x, !x) -> !x
  %3 = pl.reshape %2 : (!x) -> !pl.tensor<f32[n, 2, 4]>
  %4 = pl.transpose [1, 0, 2] %3 : (!pl.tensor<f32[n, 2, 4]>) -> !heads
  %5 = pl.map tanh %4 : (!heads) -> !heads
  pl.yield %5 : !heads
}

// CHECK-LABEL: ["product", "residual"]
pl.model(%x "x": !x, %w "w": !w) -> ["product", "residual"] {
  // CHECK: :2 = pl.fusion matmul(%arg0, %arg1)
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  %1 = pl.map add %0, %x : (!x, !x) -> !x
  pl.yield %0, %1 : !x, !x
}

// If n is 1 and m is not, one row of the product goes into m rows.
// CHECK-LABEL: ["may be broadcast"]
pl.model(%x "x": !x, %w "w": !w, %y "y": !pl.tensor<f32[m, 8]>) -> ["may be broadcast"] {
  // CHECK: pl.fusion matmul
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  // CHECK: pl.fusion loop
  %1 = pl.broadcast %0 : (!x) -> !pl.tensor<f32[m, 8]>
  %2 = pl.map add %1, %y : (!pl.tensor<f32[m, 8]>, !pl.tensor<f32[m, 8]>) -> !pl.tensor<f32[m, 8]>
  pl.yield %2 : !pl.tensor<f32[m, 8]>
}

// Only one of the two products can be in the accumulators.
// CHECK-LABEL: ["gated"]
pl.model(%x "x": !x, %v "v": !w, %w "w": !w) -> ["gated"] {
  // CHECK-COUNT-2: pl.fusion matmul
  %0 = pl.matmul %x, %v : (!x, !w) -> !x
  %1 = pl.matmul %x, %w : (!x, !w) -> !x
  // CHECK: pl.map mul
  %2 = pl.map mul %0, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}
