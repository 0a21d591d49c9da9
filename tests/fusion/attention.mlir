// Each stage's output parses, and the next stage gives the same from it as in one pipeline.
// RUN: pliant-opt --fuse-none %s | pliant-opt | FileCheck %s --check-prefix=NONE --implicit-check-not=pl.fusion
// RUN: pliant-opt --fuse-elementwise %s > %t.1
// RUN: pliant-opt --fuse-compute %t.1 > %t.2
// RUN: pliant-opt --fuse-stitch %t.2 > %t.3
// RUN: pliant-opt --fuse-elementwise --fuse-compute --fuse-stitch %s | diff %t.3 -
// RUN: FileCheck %s --check-prefix=LOOPS --implicit-check-not=pl.fusion < %t.1
// RUN: FileCheck %s --check-prefix=COMPUTE --implicit-check-not=pl.fusion < %t.2
// RUN: pliant-opt %t.3 | FileCheck %s --implicit-check-not=pl.fusion

!tokens = !pl.tensor<f32[b, s, 4, 16]>
!q = !pl.tensor<f32[b, 4, s, 16]>
!k = !pl.tensor<f32[b, 4, 16, s]>
!x = !pl.tensor<f32[b, 4, s, s]>
!row = !pl.tensor<f32[b, 4, s, 1]>
!mask = !pl.tensor<f32[b, 1, 1, s]>

// NONE-COUNT-10: pl.fusion
// LOOPS-COUNT-8: pl.fusion
// COMPUTE-COUNT-6: pl.fusion
// CHECK: pl.fusion stitch({{.*}}) -> !pl.tensor<f32[b, s, 4, 16]>
pl.model(%q "q": !q, %k "k": !tokens, %v "v": !q, %mask "mask": !mask) -> ["y"] {
  %keys = pl.transpose [0, 2, 3, 1] %k : (!tokens) -> !k
  // CHECK: pl.matmul
  %scores = pl.matmul %q, %keys : (!q, !k) -> !x
  %masks = pl.broadcast %mask : (!mask) -> !x
  %x = pl.map add %scores, %masks : (!x, !x) -> !x
  %max = pl.reduce max [3] %x : (!x) -> !row
  %maxes = pl.broadcast %max : (!row) -> !x
  %shifted = pl.map sub %x, %maxes : (!x, !x) -> !x
  %exp = pl.map exp %shifted : (!x) -> !x
  %sum = pl.reduce sum [3] %exp : (!x) -> !row
  %sums = pl.broadcast %sum : (!row) -> !x
  // CHECK: pl.map div
  // CHECK-NEXT: %[[P:.*]] = pl.stage
  %p = pl.map div %exp, %sums : (!x, !x) -> !x
  // CHECK-NEXT: pl.matmul %[[P]]
  %heads = pl.matmul %p, %v : (!x, !q) -> !q
  // CHECK-NEXT: pl.transpose
  %y = pl.transpose [0, 2, 1, 3] %heads : (!q) -> !tokens
  pl.yield %y : !tokens
}
