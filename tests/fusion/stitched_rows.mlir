// RUN: pliant-opt --fuse-elementwise --fuse-compute --fuse-stitch %s \
// RUN:   | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[b, s, 8]>
!row = !pl.tensor<f32[b, s, 1]>
!tokens = !pl.tensor<f32[t, 8]>

// CHECK-LABEL: ["softmax"]
pl.model(%x "x": !x) -> ["softmax"] {
  // CHECK: pl.fusion stitch(%arg0)
  %max = pl.reduce max [2] %x : (!x) -> !row
  %maxes = pl.broadcast %max : (!row) -> !x
  %shifted = pl.map sub %x, %maxes : (!x, !x) -> !x
  // CHECK: %[[EXP:.*]] = pl.map exp
  // CHECK-NEXT: %[[KEPT:.*]] = pl.stage %[[EXP]]
  %exp = pl.map exp %shifted : (!x) -> !x
  // CHECK-NEXT: pl.reduce sum [2] %[[KEPT]]
  %sum = pl.reduce sum [2] %exp : (!x) -> !row
  %sums = pl.broadcast %sum : (!row) -> !x
  // CHECK: pl.map div %[[KEPT]]
  %p = pl.map div %exp, %sums : (!x, !x) -> !x
  pl.yield %p : !x
}

// CHECK-LABEL: ["residual", "layer norm"]
pl.model(%x "x": !x, %y "y": !x) -> ["residual", "layer norm"] {
  // CHECK: :2 = pl.fusion stitch(%arg0, %arg1)
  %residual = pl.map add %x, %y : (!x, !x) -> !x
  %mean = pl.reduce sum [2] %residual : (!x) -> !row
  %means = pl.broadcast %mean : (!row) -> !x
  %centred = pl.map sub %residual, %means : (!x, !x) -> !x
  %square = pl.map mul %centred, %centred : (!x, !x) -> !x
  %variance = pl.reduce sum [2] %square : (!x) -> !row
  %deviation = pl.map sqrt %variance : (!row) -> !row
  %deviations = pl.broadcast %deviation : (!row) -> !x
  %norm = pl.map div %centred, %deviations : (!x, !x) -> !x
  pl.yield %residual, %norm : !x, !x
}

// The rows are [b, s] on one side of the reshape and [t] on the other.
// CHECK-LABEL: ["collapse equality"]
pl.model(%x "x": !x, %y "y": !tokens) -> ["collapse equality"] {
  pl.check <"t == b*s"> else "differ" <>
  // CHECK: pl.fusion stitch(%arg0, %arg1)
  %sum = pl.reduce sum [2] %x : (!x) -> !row
  %flat = pl.reshape %sum : (!row) -> !pl.tensor<f32[t, 1]>
  %sums = pl.broadcast %flat : (!pl.tensor<f32[t, 1]>) -> !tokens
  %0 = pl.map div %y, %sums : (!tokens, !tokens) -> !tokens
  pl.yield %0 : !tokens
}

// CHECK-LABEL: ["least", "greatest"]
pl.model(%x "x": !x) -> ["least", "greatest"] {
  // CHECK: :2 = pl.fusion stitch(%arg0)
  %0 = pl.reduce min [2] %x : (!x) -> !row
  %1 = pl.reduce max [2] %x : (!x) -> !row
  pl.yield %0, %1 : !row, !row
}

// Mean pooling. A column reduction's rows are the dims before its first axis.
// CHECK-LABEL: ["columns"]
pl.model(%x "x": !x, %mask "mask": !row) -> ["columns"] {
  // CHECK: pl.fusion stitch
  %masks = pl.broadcast %mask : (!row) -> !x
  %kept = pl.map mul %x, %masks : (!x, !x) -> !x
  %sum = pl.reduce sum [1] %kept : (!x) -> !pl.tensor<f32[b, 1, 8]>
  %count = pl.reduce sum [1] %mask : (!row) -> !pl.tensor<f32[b, 1, 1]>
  %counts = pl.broadcast %count : (!pl.tensor<f32[b, 1, 1]>) -> !pl.tensor<f32[b, 1, 8]>
  %mean = pl.map div %sum, %counts : (!pl.tensor<f32[b, 1, 8]>, !pl.tensor<f32[b, 1, 8]>) -> !pl.tensor<f32[b, 1, 8]>
  pl.yield %mean : !pl.tensor<f32[b, 1, 8]>
}
