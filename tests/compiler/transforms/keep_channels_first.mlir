// RUN: pliant-opt --keep-channels-first %s | FileCheck %s

!first = !pl.tensor<f32[n, 4, w]>
!last = !pl.tensor<f32[n, w, 4]>
!windows = !pl.tensor<f32[n, "w//2", 2, 4]>
!greatest = !pl.tensor<f32[n, "w//2", 1, 4]>
!pooled = !pl.tensor<f32[n, "w//2", 4]>

// CHECK-LABEL: ["between two transposes"]
// CHECK-NOT: pl.transpose
// CHECK: pl.window 2 stride 2 dilation 1 %arg0
// CHECK: pl.reduce max [3]
// CHECK-NOT: pl.transpose
pl.model(%x "x": !first) -> ["between two transposes"] {
  %0 = pl.transpose [0, 2, 1] %x : (!first) -> !last
  %1 = pl.window 1 stride 2 dilation 1 %0 : (!last) -> !windows
  %2 = pl.reduce max [2] %1 : (!windows) -> !greatest
  %3 = pl.reshape %2 : (!greatest) -> !pooled
  %4 = pl.transpose [0, 2, 1] %3 : (!pooled) -> !pl.tensor<f32[n, 4, "w//2"]>
  pl.yield %4 : !pl.tensor<f32[n, 4, "w//2"]>
}

// CHECK-LABEL: ["nothing to cancel"]
// CHECK: pl.transpose
// CHECK: pl.window 1 stride 2
pl.model(%x "x": !first) -> ["nothing to cancel"] {
  %0 = pl.transpose [0, 2, 1] %x : (!first) -> !last
  %1 = pl.window 1 stride 2 dilation 1 %0 : (!last) -> !windows
  %2 = pl.reduce max [2] %1 : (!windows) -> !greatest
  pl.yield %2 : !greatest
}
