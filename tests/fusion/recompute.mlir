// A mask that is cheap to compute never takes s x s memory, however many kernels read it.
// RUN: pliant-opt --fuse-elementwise %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[s, s]>
!i = !pl.tensor<i64[s, s]>
!row = !pl.tensor<f32[s, 1]>

// CHECK-LABEL: ["cheap", "again"]
pl.model(%x "x": !x, %y "y": !x, %padding "padding": !pl.tensor<f32[1, s]>) -> ["cheap", "again"] {
  %row = pl.iota 0 : !i
  %column = pl.iota 1 : !i
  %causal = pl.map lt %row, %column : (!i, !i) -> !pl.tensor<bool[s, s]>
  %future = pl.map cast %causal : (!pl.tensor<bool[s, s]>) -> !x
  %padded = pl.broadcast %padding : (!pl.tensor<f32[1, s]>) -> !x
  %mask = pl.map max %future, %padded : (!x, !x) -> !x
  // CHECK: pl.fusion reduce(%arg0, %arg2)
  // CHECK: pl.map lt
  %0 = pl.map sub %x, %mask : (!x, !x) -> !x
  %1 = pl.reduce max [1] %0 : (!x) -> !row
  // CHECK: pl.fusion reduce(%arg1, %arg2)
  // CHECK: pl.map lt
  %2 = pl.map sub %y, %mask : (!x, !x) -> !x
  %3 = pl.reduce max [1] %2 : (!x) -> !row
  pl.yield %1, %3 : !row, !row
}

// CHECK-LABEL: ["costly", "again"]
pl.model(%padding "padding": !pl.tensor<f32[1, s]>) -> ["costly", "again"] {
  // CHECK: %[[MASK:.*]] = pl.fusion loop(%arg0)
  %padded = pl.broadcast %padding : (!pl.tensor<f32[1, s]>) -> !x
  %mask = pl.map log %padded : (!x) -> !x
  // CHECK: pl.fusion reduce(%[[MASK]])
  %0 = pl.reduce max [1] %mask : (!x) -> !row
  // CHECK: pl.fusion reduce(%[[MASK]])
  %1 = pl.reduce min [1] %mask : (!x) -> !row
  pl.yield %0, %1 : !row, !row
}
