// RUN: pliant-opt --pack-weights %s | FileCheck %s
// RUN: pliant-opt --orient-weights %s | FileCheck %s --check-prefix=PLAIN
// equivalence_test.cc also holds each model to its own results.

// PLAIN-NOT: packed
// PLAIN: %[[COLUMNS:.*]] = pl.constant <f16 {{.*}} : !pl.tensor<f16[2, 3]>
// PLAIN-NEXT: %[[WEIGHTS:.*]] = pl.transpose [1, 0] %[[COLUMNS]]
// PLAIN-NEXT: pl.matmul %arg0, %[[WEIGHTS]] :
// PLAIN-NOT: packed

!x = !pl.tensor<f32[n, 3]>
!w = !pl.tensor<f32[3, 2]>
!y = !pl.tensor<f32[n, 2]>
!a = !pl.tensor<u8[n, 5]>
!column = !pl.tensor<i8[5, 1]>
!sums = !pl.tensor<i32[n, 1]>

// CHECK-LABEL: ["half"]
// CHECK-NEXT: %[[W:.*]] = pl.constant packed <f16 {{.*}} : !pl.tensor<f16[3, 2]>
// CHECK-NEXT: pl.matmul packed %arg0, %[[W]]
pl.model(%x "x": !x) -> ["half"] {
  %half = pl.constant <f16 [1.0, -2.0, 3.0, 4.0, 6.0e-8, 6.0]> : !pl.tensor<f16[2, 3]>
  %rows = pl.map cast %half : (!pl.tensor<f16[2, 3]>) -> !pl.tensor<f32[2, 3]>
  %w = pl.transpose [1, 0] %rows : (!pl.tensor<f32[2, 3]>) -> !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !y
  pl.yield %0 : !y
}

// Rows 0 and 4 of a column share a sum. In the first matrix they add up to -128, and in the second
// to 129, so no run there has both. In the third, rows 0 and 1 alone are too great.
// CHECK-LABEL: ["small", "large", "pair"]
// CHECK-DAG: pl.constant <u8 [8, 8, 8, 8, 8, 8, 8, 8, 8, 7, 6, 5, 4, 3, 2, 1]>
// CHECK-DAG: pl.constant <u8 [1, 8, 8, 8, 8, 8, 8, 8, 8, 7, 6, 5, 4, 3, 2, 1]>
// CHECK-DAG: pl.constant <u8 [0, 8, 8, 8, 8, 8, 8, 8, 8, 7, 6, 5, 4, 3, 2, 1]>
// CHECK: pl.matmul packed {{.*}} {block = 32 : i64}
pl.model(%a "a": !a) -> ["small", "large", "pair"] {
  %small = pl.constant <i8 [-64, 127, 127, 0, -64]> : !column
  %large = pl.constant <i8 [64, -128, 0, 0, 65]> : !column
  %pair = pl.constant <i8 [64, 65, 0, 0, 0]> : !column
  %0 = pl.matmul %a, %small : (!a, !column) -> !sums
  %1 = pl.matmul %a, %large : (!a, !column) -> !sums
  %2 = pl.matmul %a, %pair : (!a, !column) -> !sums
  pl.yield %0, %1, %2 : !sums, !sums, !sums
}

// Signed values move up with their zero point. A scale for each row has no packed form.
// CHECK-LABEL: ["columns", "rows", "cast"]
// CHECK: %[[W:.*]] = pl.constant packed <u8 [129, 0, 131, 255, 123, 134]>
// CHECK: pl.matmul packed %arg0, %[[W]], %{{[0-9]+}} {block = 16 : i64, zero_point = 125 : i64}
// CHECK-SAME: !pl.tensor<f32[1, 1, 16]>
// CHECK: %[[ROWS:.*]] = pl.map dequantize
// CHECK-NEXT: pl.matmul %arg0, %[[ROWS]]
// CHECK-NEXT: pl.matmul packed %arg0, %[[W]], %{{[0-9]+}} {block = 16 : i64, zero_point = 128 : i64}
pl.model(%x "x": !x) -> ["columns", "rows", "cast"] {
  %b = pl.constant <i8 [1, -128, 3, 127, -5, 6]> : !pl.tensor<i8[3, 2]>
  %z = pl.constant <i8 [-3]> : !pl.tensor<i8[1, 1]>
  %zb = pl.broadcast %z : (!pl.tensor<i8[1, 1]>) -> !pl.tensor<i8[3, 2]>
  %columns = pl.constant <f32 [2.0, 4.0]> : !pl.tensor<f32[1, 2]>
  %s0 = pl.broadcast %columns : (!pl.tensor<f32[1, 2]>) -> !w
  %w0 = pl.map dequantize %b, %zb, %s0 : (!pl.tensor<i8[3, 2]>, !pl.tensor<i8[3, 2]>, !w) -> !w
  %0 = pl.matmul %x, %w0 : (!x, !w) -> !y
  %rows = pl.constant <f32 [2.0, 4.0, 8.0]> : !pl.tensor<f32[3, 1]>
  %s1 = pl.broadcast %rows : (!pl.tensor<f32[3, 1]>) -> !w
  %w1 = pl.map dequantize %b, %zb, %s1 : (!pl.tensor<i8[3, 2]>, !pl.tensor<i8[3, 2]>, !w) -> !w
  %1 = pl.matmul %x, %w1 : (!x, !w) -> !y
  %w2 = pl.map cast %b : (!pl.tensor<i8[3, 2]>) -> !w
  %2 = pl.matmul %x, %w2 : (!x, !w) -> !y
  pl.yield %0, %1, %2 : !y, !y, !y
}

// Blocks of 16, of which the last is short. The bytes stay as they are, and the scales stay f16. The
// zero points are the two halves of one repeated byte.
// CHECK-LABEL: ["blocks"]
// CHECK: %[[W:.*]] = pl.constant packed <u8 {{.*}} : !pl.tensor<u4[19, 2]>
// CHECK-NEXT: pl.matmul in int8 packed %arg0, %[[W]], {{.*}} {block = 16 : i64}
// CHECK-SAME: !pl.tensor<f16[1, 2, 16]>, !pl.tensor<u8[1, 2, 16]>
pl.model(%x "x": !pl.tensor<f32[n, 19]>) -> ["blocks"] {
  %bytes = pl.constant <u8 [11, 48, 85, 122, 159, 196, 233, 14, 51, 88, 125, 162, 199, 236, 17, 54,
                            11, 48, 85, 122, 159, 196, 233, 19, 56, 93, 130, 167, 204, 241, 27, 64]> : !pl.tensor<u8[2, 2, 8]>
  %all = pl.nibbles %bytes : (!pl.tensor<u8[2, 2, 8]>) -> !pl.tensor<u4[2, 32]>
  %b = pl.slice from <0, 0> by <1, 1> %all : (!pl.tensor<u4[2, 32]>) -> !pl.tensor<u4[2, 19]>
  %byte = pl.constant <u8 [151]> : !pl.tensor<u8[1]>
  %z0 = pl.broadcast %byte : (!pl.tensor<u8[1]>) -> !pl.tensor<u8[2]>
  %z1 = pl.nibbles %z0 : (!pl.tensor<u8[2]>) -> !pl.tensor<u4[2, 2, 1]>
  %z2 = pl.broadcast %z1 : (!pl.tensor<u4[2, 2, 1]>) -> !pl.tensor<u4[2, 2, 16]>
  %z3 = pl.reshape %z2 : (!pl.tensor<u4[2, 2, 16]>) -> !pl.tensor<u4[2, 32]>
  %z = pl.slice from <0, 0> by <1, 1> %z3 : (!pl.tensor<u4[2, 32]>) -> !pl.tensor<u4[2, 19]>
  %s0 = pl.constant <f16 [0.5, 1.0, 2.0, -4.0]> : !pl.tensor<f16[2, 2, 1]>
  %s1 = pl.map cast %s0 : (!pl.tensor<f16[2, 2, 1]>) -> !pl.tensor<f32[2, 2, 1]>
  %s2 = pl.broadcast %s1 : (!pl.tensor<f32[2, 2, 1]>) -> !pl.tensor<f32[2, 2, 16]>
  %s3 = pl.reshape %s2 : (!pl.tensor<f32[2, 2, 16]>) -> !pl.tensor<f32[2, 32]>
  %s = pl.slice from <0, 0> by <1, 1> %s3 : (!pl.tensor<f32[2, 32]>) -> !pl.tensor<f32[2, 19]>
  %rows = pl.map dequantize %b, %z, %s : (!pl.tensor<u4[2, 19]>, !pl.tensor<u4[2, 19]>, !pl.tensor<f32[2, 19]>) -> !pl.tensor<f32[2, 19]>
  %w = pl.transpose [1, 0] %rows : (!pl.tensor<f32[2, 19]>) -> !pl.tensor<f32[19, 2]>
  %0 = pl.matmul in int8 %x, %w : (!pl.tensor<f32[n, 19]>, !pl.tensor<f32[19, 2]>) -> !y
  pl.yield %0 : !y
}

// The table is read from the packed weights, although those have become unsigned.
// CHECK-LABEL: ["table", "logits"]
// CHECK-NOT: pl.nibbles
// CHECK: %[[W:.*]] = pl.constant packed {{.*}} : !pl.tensor<u4[3, 2]>
// CHECK-NEXT: %[[TABLE:.*]] = pl.transpose [1, 0] %[[W]]
// CHECK-NOT: pl.nibbles
// CHECK: pl.map dequantize %[[TABLE]]
// CHECK: pl.matmul packed %{{.*}}, %[[W]]
pl.model(%i "i": !pl.tensor<i64[n, 3]>) -> ["table", "logits"] {
  %bytes = pl.constant <u8 [135, 240, 41]> : !pl.tensor<u8[3]>
  %b = pl.nibbles %bytes : (!pl.tensor<u8[3]>) -> !pl.tensor<i4[2, 3]>
  %zero = pl.constant <i4 [-1]> : !pl.tensor<i4[1, 1]>
  %z = pl.broadcast %zero : (!pl.tensor<i4[1, 1]>) -> !pl.tensor<i4[2, 3]>
  %scales = pl.constant <f32 [2.0, 4.0]> : !pl.tensor<f32[2, 1]>
  %s = pl.broadcast %scales : (!pl.tensor<f32[2, 1]>) -> !pl.tensor<f32[2, 3]>
  %table = pl.map dequantize %b, %z, %s : (!pl.tensor<i4[2, 3]>, !pl.tensor<i4[2, 3]>, !pl.tensor<f32[2, 3]>) -> !pl.tensor<f32[2, 3]>
  %x = pl.gather [-1, 1] %table, %i : (!pl.tensor<f32[2, 3]>, !pl.tensor<i64[n, 3]>) -> !x
  %w = pl.transpose [1, 0] %table : (!pl.tensor<f32[2, 3]>) -> !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !y
  pl.yield %x, %0 : !x, !y
}

// Weights that no matmul packs are put in the order in which they are read.
// CHECK-LABEL: ["reordered"]
// CHECK: %[[B:.*]] = pl.constant <i8 [1, 4, 2, 5, 3, 6]> : !pl.tensor<i8[3, 2]>
// CHECK-NEXT: pl.map cast %[[B]]
pl.model(%x "x": !w) -> ["reordered"] {
  %b = pl.constant <i8 [1, 2, 3, 4, 5, 6]> : !pl.tensor<i8[2, 3]>
  %rows = pl.map cast %b : (!pl.tensor<i8[2, 3]>) -> !pl.tensor<f32[2, 3]>
  %w = pl.transpose [1, 0] %rows : (!pl.tensor<f32[2, 3]>) -> !w
  %0 = pl.map mul %x, %w : (!w, !w) -> !w
  pl.yield %0 : !w
}
