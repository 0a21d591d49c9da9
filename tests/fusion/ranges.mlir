// RUN: pliant-opt --fuse-elementwise --fuse-compute --fuse-stitch %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, 8]>
!rows = !pl.tensor<f32[n, 1]>
!one = !pl.tensor<f32[1, 1]>

// The range of a tensor takes a kernel over its rows and a tiny one. Scaling by it is a loop.
// CHECK-LABEL: ["scaled"]
// CHECK: pl.fusion stitch{{.*}} -> (!pl.tensor<f32[n, 1]>, !pl.tensor<f32[n, 1]>)
// CHECK: pl.fusion stitch{{.*}} -> !pl.tensor<f32[1, 1]>
// CHECK: pl.fusion loop
pl.model(%x "x": !x) -> ["scaled"] {
  %lows = pl.reduce min [1] %x : (!x) -> !rows
  %low = pl.reduce min [0] %lows : (!rows) -> !one
  %highs = pl.reduce max [1] %x : (!x) -> !rows
  %high = pl.reduce max [0] %highs : (!rows) -> !one
  %range = pl.map sub %high, %low : (!one, !one) -> !one
  %all = pl.broadcast %range : (!one) -> !x
  %0 = pl.map div %x, %all : (!x, !x) -> !x
  pl.yield %0 : !x
}
