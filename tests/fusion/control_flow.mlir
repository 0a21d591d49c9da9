// Kernels form inside branches and loops, and never reach across what ends a segment.
// RUN: pliant-opt --fuse-elementwise --fuse-compute --fuse-stitch %s \
// RUN:   | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, 8]>
!y = !pl.tensor<f32[m, 8]>
!w = !pl.tensor<f32[8, 8]>

// CHECK-LABEL: ["loop"]
pl.model(%x "x": !x) -> ["loop"] {
  // It is computed once, not in each iteration.
  // CHECK: %[[EXP:.*]] = pl.fusion loop(%arg0)
  %exp = pl.map exp %x : (!x) -> !x
  // CHECK: pl.loop
  %0 = pl.loop <i> below <9> while <1> binds <> (%x) : (!x) -> !x {
  ^body(%a: !x):
    // CHECK: pl.fusion loop(%arg1, %[[EXP]])
    %1 = pl.map add %a, %exp : (!x, !x) -> !x
    %2 = pl.map neg %1 : (!x) -> !x
    pl.continue <1> %2 : !x
  }
  pl.yield %0 : !x
}

// CHECK-LABEL: ["bind"]
pl.model(%x "x": !x, %w "w": !w, %size "size": !pl.tensor<i64[]>) -> ["bind"] {
  // CHECK: pl.fusion matmul
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  // CHECK: pl.bind
  pl.bind <k> = %size : !pl.tensor<i64[]>
  // CHECK: pl.fusion loop
  %1 = pl.map neg %0 : (!x) -> !x
  pl.yield %1 : !x
}

// A branch's condition is a fact in that branch alone.
// CHECK-LABEL: ["a", "b"]
pl.model(%x "x": !x, %y "y": !y, %w "w": !w) -> ["a", "b"] {
  %a, %b = pl.if <"n == m"> binds <> : (!x, !y) {
    // CHECK: :2 = pl.fusion matmul
    %0 = pl.matmul %x, %w : (!x, !w) -> !x
    %1 = pl.matmul %y, %w : (!y, !w) -> !y
    pl.yield %0, %1 : !x, !y
  // CHECK: } else {
  } else {
    // CHECK-COUNT-2: pl.fusion matmul
    %0 = pl.matmul %x, %w : (!x, !w) -> !x
    %1 = pl.matmul %y, %w : (!y, !w) -> !y
    pl.yield %0, %1 : !x, !y
  }
  pl.yield %a, %b : !x, !y
}
