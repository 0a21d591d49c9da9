// RUN: pliant-opt --absorb-dequantization %s | FileCheck %s
// equivalence_test.cc also holds each model to its own results.

!a = !pl.tensor<u8[n, 3]>
!signed = !pl.tensor<i8[n, 3]>
!lhs = !pl.tensor<i32[n, 3]>
!x = !pl.tensor<f32[n, 3]>
!b = !pl.tensor<i8[3, 2]>
!rhs = !pl.tensor<i32[3, 2]>
!w = !pl.tensor<f32[3, 2]>
!sums = !pl.tensor<i32[n, 2]>
!y = !pl.tensor<f32[n, 2]>

// A zero point that is known only in the call costs one product with the column sums.
// CHECK-LABEL: ["dynamic"]
// CHECK-DAG: %[[B:.*]] = pl.constant <i8 [1, -128, 3, 127, -5, 6]>
// CHECK-DAG: pl.constant <i32 [-1, 5]>
// CHECK: pl.matmul %arg0, %[[B]]
// CHECK-NOT: pl.reduce
// CHECK: pl.map mul {{.*}} -> !pl.tensor<i32[1, 2]>
// CHECK-NEXT: pl.broadcast
// CHECK-NEXT: pl.map sub
// CHECK-NEXT: pl.yield
pl.model(%a "a": !a, %z "z": !pl.tensor<u8[1, 1]>) -> ["dynamic"] {
  %one = pl.constant <i32 [1]> : !pl.tensor<i32[1, 1]>
  %za = pl.broadcast %z : (!pl.tensor<u8[1, 1]>) -> !a
  %sa = pl.broadcast %one : (!pl.tensor<i32[1, 1]>) -> !lhs
  %lhs = pl.map dequantize %a, %za, %sa : (!a, !a, !lhs) -> !lhs
  %b = pl.constant <i8 [1, -128, 3, 127, -5, 6]> : !b
  %zero = pl.constant <i8 [0]> : !pl.tensor<i8[1, 1]>
  %zb = pl.broadcast %zero : (!pl.tensor<i8[1, 1]>) -> !b
  %sb = pl.broadcast %one : (!pl.tensor<i32[1, 1]>) -> !rhs
  %rhs = pl.map dequantize %b, %zb, %sb : (!b, !b, !rhs) -> !rhs
  %0 = pl.matmul %lhs, %rhs : (!lhs, !rhs) -> !sums
  pl.yield %0 : !sums
}

// Both sides have the other signedness, and zero points that become 0. The weights are transposed.
// The second reader of the left operand takes the flipped values too.
// CHECK-LABEL: ["flipped", "residual"]
// CHECK: %[[BITS:.*]] = pl.map xor %arg0
// CHECK-NEXT: %[[A:.*]] = pl.map cast %[[BITS]]
// CHECK: pl.map dequantize %[[A]]
// CHECK: %[[B:.*]] = pl.constant <i8 [-128, 127, -127, 0, -126, 2]>
// CHECK: %[[SUMS:.*]] = pl.matmul %[[A]], %[[B]]
// CHECK-NEXT: pl.map cast %[[SUMS]]
// CHECK-NEXT: pl.constant <f32 [1.0{{0*e.00}}, 2.0{{0*e.00}}]>
// CHECK-NEXT: pl.broadcast
// CHECK-NEXT: pl.map mul
// CHECK-NEXT: pl.yield
pl.model(%a "a": !signed) -> ["flipped", "residual"] {
  %z = pl.constant <i8 [-128]> : !pl.tensor<i8[1, 1]>
  %s = pl.constant <f32 [0.5]> : !pl.tensor<f32[1, 1]>
  %za = pl.broadcast %z : (!pl.tensor<i8[1, 1]>) -> !signed
  %sa = pl.broadcast %s : (!pl.tensor<f32[1, 1]>) -> !x
  %x = pl.map dequantize %a, %za, %sa : (!signed, !signed, !x) -> !x
  %b = pl.constant <u8 [0, 1, 2, 255, 128, 130]> : !pl.tensor<u8[2, 3]>
  %middle = pl.constant <u8 [128]> : !pl.tensor<u8[1, 1]>
  %scales = pl.constant <f32 [2.0, 4.0]> : !pl.tensor<f32[2, 1]>
  %zb = pl.broadcast %middle : (!pl.tensor<u8[1, 1]>) -> !pl.tensor<u8[2, 3]>
  %sb = pl.broadcast %scales : (!pl.tensor<f32[2, 1]>) -> !pl.tensor<f32[2, 3]>
  %rows = pl.map dequantize %b, %zb, %sb : (!pl.tensor<u8[2, 3]>, !pl.tensor<u8[2, 3]>, !pl.tensor<f32[2, 3]>) -> !pl.tensor<f32[2, 3]>
  %w = pl.transpose [1, 0] %rows : (!pl.tensor<f32[2, 3]>) -> !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !y
  pl.yield %0, %x : !y, !x
}

// CHECK-LABEL: ["convolution"]
// CHECK: %[[FILL:.*]] = pl.constant <u8 [7]> : !pl.tensor<u8[]>
// CHECK-NEXT: pl.pad low <1> %arg0, %[[FILL]]
// CHECK-NEXT: %[[WINDOWS:.*]] = pl.window
// CHECK: pl.matmul %[[WINDOWS]], {{.*}} -> !pl.tensor<i32[n, 2]>
// CHECK: pl.reduce sum [1]
pl.model(%a "a": !pl.tensor<u8[n]>) -> ["convolution"] {
  %z = pl.constant <u8 [7]> : !pl.tensor<u8[1]>
  %s = pl.constant <f32 [0.5]> : !pl.tensor<f32[1]>
  %za = pl.broadcast %z : (!pl.tensor<u8[1]>) -> !pl.tensor<u8[n]>
  %sa = pl.broadcast %s : (!pl.tensor<f32[1]>) -> !pl.tensor<f32[n]>
  %line = pl.map dequantize %a, %za, %sa : (!pl.tensor<u8[n]>, !pl.tensor<u8[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  %fill = pl.constant <f32 [0.0]> : !pl.tensor<f32[]>
  %padded = pl.pad low <1> %line, %fill : (!pl.tensor<f32[n]>, !pl.tensor<f32[]>) -> !pl.tensor<f32["n + 2"]>
  %x = pl.window 0 stride 1 dilation 1 %padded : (!pl.tensor<f32["n + 2"]>) -> !x
  %b = pl.constant <i8 [1, -128, 3, 127, -5, 6]> : !b
  %zb = pl.constant <i8 [1, -2, 1, -2, 1, -2]> : !b
  %sb = pl.constant <f32 [2.0, 4.0, 2.0, 4.0, 2.0, 4.0]> : !w
  %w = pl.map dequantize %b, %zb, %sb : (!b, !b, !w) -> !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !y
  pl.yield %0 : !y
}

!ak = !pl.tensor<i8[2, n, k]>
!bk = !pl.tensor<u8[2, k, 3]>
!lhsk = !pl.tensor<i32[2, n, k]>
!rhsk = !pl.tensor<i32[2, k, 3]>

// CHECK-LABEL: ["per line"]
// CHECK: pl.matmul {{.*}} : (!pl.tensor<u8[2, n, k]>, !pl.tensor<i8[2, k, 3]>)
// CHECK: pl.reduce sum [1]
// CHECK: pl.reduce sum [2]
pl.model(%a "a": !ak, %b "b": !bk, %rows "rows": !pl.tensor<i8[2, n, 1]>, %columns "columns": !pl.tensor<u8[1, 1, 3]>) -> ["per line"] {
  %one = pl.constant <i32 [1]> : !pl.tensor<i32[1, 1, 1]>
  %za = pl.broadcast %rows : (!pl.tensor<i8[2, n, 1]>) -> !ak
  %sa = pl.broadcast %one : (!pl.tensor<i32[1, 1, 1]>) -> !lhsk
  %lhs = pl.map dequantize %a, %za, %sa : (!ak, !ak, !lhsk) -> !lhsk
  %zb = pl.broadcast %columns : (!pl.tensor<u8[1, 1, 3]>) -> !bk
  %sb = pl.broadcast %one : (!pl.tensor<i32[1, 1, 1]>) -> !rhsk
  %rhs = pl.map dequantize %b, %zb, %sb : (!bk, !bk, !rhsk) -> !rhsk
  %0 = pl.matmul %lhs, %rhs : (!lhsk, !rhsk) -> !pl.tensor<i32[2, n, 3]>
  pl.yield %0 : !pl.tensor<i32[2, n, 3]>
}

// CHECK-LABEL: ["along K"]
// CHECK-NOT: pl.matmul
// CHECK: pl.reduce sum [1] {{.*}} (!pl.tensor<i32[n, 3, 2]>)
pl.model(%a "a": !a, %z "z": !pl.tensor<u8[1, 3]>, %rhs "rhs": !rhs) -> ["along K"] {
  %one = pl.constant <i32 [1]> : !pl.tensor<i32[1, 1]>
  %za = pl.broadcast %z : (!pl.tensor<u8[1, 3]>) -> !a
  %sa = pl.broadcast %one : (!pl.tensor<i32[1, 1]>) -> !lhs
  %lhs = pl.map dequantize %a, %za, %sa : (!a, !a, !lhs) -> !lhs
  %0 = pl.matmul %lhs, %rhs : (!lhs, !rhs) -> !sums
  pl.yield %0 : !sums
}

// Floats stay if the weights are not constant, or have a scale for each row, or a tiny one.
// CHECK-LABEL: ["input", "rows", "tiny"]
// CHECK-COUNT-3: pl.matmul {{.*}} -> !pl.tensor<f32[n, 2]>
pl.model(%a "a": !a, %given "given": !b) -> ["input", "rows", "tiny"] {
  %z = pl.constant <u8 [7]> : !pl.tensor<u8[1, 1]>
  %s = pl.constant <f32 [0.5]> : !pl.tensor<f32[1, 1]>
  %za = pl.broadcast %z : (!pl.tensor<u8[1, 1]>) -> !a
  %sa = pl.broadcast %s : (!pl.tensor<f32[1, 1]>) -> !x
  %x = pl.map dequantize %a, %za, %sa : (!a, !a, !x) -> !x
  %b = pl.constant <i8 [1, -128, 3, 127, -5, 6]> : !b
  %zb = pl.constant <i8 [0, 0, 0, 0, 0, 0]> : !b
  %sb = pl.broadcast %s : (!pl.tensor<f32[1, 1]>) -> !w
  %w0 = pl.map dequantize %given, %zb, %sb : (!b, !b, !w) -> !w
  %0 = pl.matmul %x, %w0 : (!x, !w) -> !y
  %by_row = pl.constant <f32 [1.0, 1.0, 1.0, 1.0, 2.0, 2.0]> : !w
  %w1 = pl.map dequantize %b, %zb, %by_row : (!b, !b, !w) -> !w
  %1 = pl.matmul %x, %w1 : (!x, !w) -> !y
  %tiny = pl.constant <f32 [1.0, 1.0e-30, 1.0, 1.0e-30, 1.0, 1.0e-30]> : !w
  %w2 = pl.map dequantize %b, %zb, %tiny : (!b, !b, !w) -> !w
  %2 = pl.matmul %x, %w2 : (!x, !w) -> !y
  pl.yield %0, %1, %2 : !y, !y, !y
}
