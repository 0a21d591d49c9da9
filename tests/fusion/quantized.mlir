// RUN: pliant-opt --fuse-elementwise --fuse-compute %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, 2]>
!w = !pl.tensor<f32[2, 2]>
!q = !pl.tensor<u8[n, 2]>
!b = !pl.tensor<i8[2, 2]>
!sums = !pl.tensor<i32[n, 2]>

// Each reader of narrow weights widens only what it reads.
// CHECK-LABEL: ["weights"]
pl.model(%i "i": !pl.tensor<i64[n, 2]>) -> ["weights"] {
  %bytes = pl.constant <u8 [33, 67]> : !pl.tensor<u8[2]>
  %values = pl.nibbles %bytes : (!pl.tensor<u8[2]>) -> !pl.tensor<u4[2, 2]>
  %w = pl.map cast %values : (!pl.tensor<u4[2, 2]>) -> !w
  // CHECK: pl.fusion loop
  // CHECK: pl.nibbles
  // CHECK: pl.gather
  %x = pl.gather [-1, 1] %w, %i : (!w, !pl.tensor<i64[n, 2]>) -> !x
  // CHECK: pl.fusion matmul
  // CHECK: pl.nibbles
  // CHECK: pl.matmul
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  pl.yield %0 : !x
}

// The product is narrow before it is padded.
// CHECK-LABEL: ["padded"]
pl.model(%a "a": !q, %b "b": !b, %fill "fill": !pl.tensor<u8[]>) -> ["padded"] {
  // CHECK: pl.fusion matmul{{.*}} -> !pl.tensor<u8[n, 2]>
  %0 = pl.matmul %a, %b : (!q, !b) -> !sums
  %1 = pl.map cast %0 : (!sums) -> !q
  // CHECK: pl.fusion loop
  %2 = pl.pad low <0, 1> %1, %fill : (!q, !pl.tensor<u8[]>) -> !pl.tensor<u8[n, 4]>
  pl.yield %2 : !pl.tensor<u8[n, 4]>
}

// Of two products that are added, the one that is stored is narrow.
// CHECK-LABEL: ["residual"]
pl.model(%a "a": !q, %b "b": !b, %c "c": !b, %z "z": !q, %s "s": !x) -> ["residual"] {
  // CHECK: pl.fusion matmul{{.*}} -> !pl.tensor<u8[n, 2]>
  // CHECK: pl.fusion matmul{{.*}} -> !pl.tensor<f32[n, 2]>
  %0 = pl.matmul %a, %b : (!q, !b) -> !sums
  %1 = pl.map cast %0 : (!sums) -> !q
  %2 = pl.map dequantize %1, %z, %s : (!q, !q, !x) -> !x
  %3 = pl.matmul %a, %c : (!q, !b) -> !sums
  %4 = pl.map cast %3 : (!sums) -> !q
  %5 = pl.map dequantize %4, %z, %s : (!q, !q, !x) -> !x
  %6 = pl.map add %2, %5 : (!x, !x) -> !x
  pl.yield %6 : !x
}
