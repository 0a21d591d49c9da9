// RUN: pliant-opt --fuse-elementwise --fuse-compute %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, 8]>
!y = !pl.tensor<f32[m, 8]>
!w = !pl.tensor<f32[8, 8]>
!narrow = !pl.tensor<f32[8, 2]>

// They share the left operand, so their widths may differ. Each keeps its epilogue.
// CHECK-LABEL: ["q", "k", "v"]
pl.model(%x "x": !x, %wq "wq": !w, %wk "wk": !narrow, %wv "wv": !narrow) -> ["q", "k", "v"] {
  // CHECK: :3 = pl.fusion matmul(%arg0, %arg1, %arg2, %arg3)
  %0 = pl.matmul %x, %wq : (!x, !w) -> !x
  %q = pl.map neg %0 : (!x) -> !x
  %1 = pl.matmul %x, %wk : (!x, !narrow) -> !pl.tensor<f32[n, 2]>
  %k = pl.transpose [1, 0] %1 : (!pl.tensor<f32[n, 2]>) -> !pl.tensor<f32[2, n]>
  %v = pl.matmul %x, %wv : (!x, !narrow) -> !pl.tensor<f32[n, 2]>
  pl.yield %q, %k, %v : !x, !pl.tensor<f32[2, n]>, !pl.tensor<f32[n, 2]>
}

// CHECK-LABEL: ["equal", "by a check"]
pl.model(%x "x": !x, %y "y": !y, %v "v": !w, %w "w": !w) -> ["equal", "by a check"] {
  pl.check <"n == m"> else "differ" <>
  // CHECK: :2 = pl.fusion matmul
  %0 = pl.matmul %x, %v : (!x, !w) -> !x
  %1 = pl.matmul %y, %w : (!y, !w) -> !y
  pl.yield %0, %1 : !x, !y
}

// CHECK-LABEL: ["not proved", "equal"]
pl.model(%x "x": !x, %y "y": !y, %v "v": !w, %w "w": !w) -> ["not proved", "equal"] {
  // CHECK-COUNT-2: pl.fusion matmul
  %0 = pl.matmul %x, %v : (!x, !w) -> !x
  %1 = pl.matmul %y, %w : (!y, !w) -> !y
  pl.yield %0, %1 : !x, !y
}

// The first and the last have one shape, but the last needs the first through the second.
// CHECK-LABEL: ["chain"]
pl.model(%x "x": !x, %w "w": !w) -> ["chain"] {
  // CHECK-COUNT-3: pl.fusion matmul
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  %1 = pl.matmul %0, %w : (!x, !w) -> !x
  %2 = pl.matmul %1, %w : (!x, !w) -> !x
  pl.yield %2 : !x
}
