// RUN: pliant-opt --fuse-elementwise --fuse-compute %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[b, n, 8]>
!padded = !pl.tensor<f32[b, "n + 2", 8]>
!windows = !pl.tensor<f32[b, n, 3, 8]>
!lhs = !pl.tensor<f32["b*n", 24]>
!w = !pl.tensor<f32[24, 8]>
!product = !pl.tensor<f32["b*n", 8]>

// Only the padded input is copied, and the residual sum and the activation are the epilogue.
// CHECK-LABEL: ["block"]
pl.model(%x "x": !x, %w "w": !w) -> ["block"] {
  %zero = pl.constant <f32 [0.0]> : !pl.tensor<f32[]>
  // CHECK: pl.fusion loop(%arg0) {{.*}} -> !pl.tensor<f32[b, "n + 2", 8]>
  %0 = pl.pad low <0, 1, 0> %x, %zero : (!x, !pl.tensor<f32[]>) -> !padded
  // CHECK: pl.fusion matmul
  // CHECK: pl.window
  %1 = pl.window 1 stride 1 dilation 1 %0 : (!padded) -> !windows
  %2 = pl.reshape %1 : (!windows) -> !lhs
  %3 = pl.matmul %2, %w : (!lhs, !w) -> !product
  %4 = pl.reshape %3 : (!product) -> !x
  %5 = pl.map add %4, %x : (!x, !x) -> !x
  // CHECK: pl.map tanh
  %6 = pl.map tanh %5 : (!x) -> !x
  pl.yield %6 : !x
}

// CHECK-LABEL: ["pool"]
pl.model(%x "x": !x) -> ["pool"] {
  %zero = pl.constant <f32 [0.0]> : !pl.tensor<f32[]>
  // CHECK: pl.fusion reduce(%arg0)
  // CHECK: pl.pad
  %0 = pl.pad low <0, 1, 0> %x, %zero : (!x, !pl.tensor<f32[]>) -> !padded
  %1 = pl.window 1 stride 1 dilation 1 %0 : (!padded) -> !windows
  %2 = pl.reduce sum [2] %1 : (!windows) -> !pl.tensor<f32[b, n, 1, 8]>
  pl.yield %2 : !pl.tensor<f32[b, n, 1, 8]>
}

// CHECK-LABEL: ["channels first"]
pl.model(%x "x": !pl.tensor<f32[b, 8, "n + 2"]>, %w "w": !w) -> ["channels first"] {
  // CHECK: pl.fusion loop(%arg0) {{.*}} -> !pl.tensor<f32[b, "n + 2", 8]>
  %0 = pl.transpose [0, 2, 1] %x : (!pl.tensor<f32[b, 8, "n + 2"]>) -> !padded
  // CHECK: pl.fusion matmul
  %1 = pl.window 1 stride 1 dilation 1 %0 : (!padded) -> !windows
  %2 = pl.reshape %1 : (!windows) -> !lhs
  %3 = pl.matmul %2, %w : (!lhs, !w) -> !product
  pl.yield %3 : !product
}
