// RUN: pliant-opt --fold-constants %s | FileCheck %s

!i2 = !pl.tensor<i64[2]>
!row = !pl.tensor<f32[1, 2]>
!rows = !pl.tensor<f32[n, 2]>

// CHECK-LABEL: ["chain"]
pl.model() -> ["chain"] {
  %c = pl.constant <f32 [1.0, 2.0, 3.0, 4.0]> : !pl.tensor<f32[2, 2]>
  %t = pl.transpose [1, 0] %c : (!pl.tensor<f32[2, 2]>) -> !pl.tensor<f32[2, 2]>
  // CHECK-NEXT: pl.constant <i32 [1, 3, 2, 4]>
  // CHECK-NEXT: pl.yield
  %i = pl.map cast %t : (!pl.tensor<f32[2, 2]>) -> !pl.tensor<i32[2, 2]>
  pl.yield %i : !pl.tensor<i32[2, 2]>
}

// CHECK-LABEL: ["through broadcasts"]
pl.model(%x "x": !rows) -> ["through broadcasts"] {
  %a = pl.constant <f32 [1.0, 2.0]> : !row
  %b = pl.constant <f32 [3.0]> : !pl.tensor<f32[1, 1]>
  %wa = pl.broadcast %a : (!row) -> !rows
  %wb = pl.broadcast %b : (!pl.tensor<f32[1, 1]>) -> !rows
  // CHECK-NEXT: pl.constant <f32 [3.0{{0*e.00}}, 6.0{{0*e.00}}]> : !pl.tensor<f32[1, 2]>
  // CHECK-NEXT: pl.broadcast {{.*}} -> !pl.tensor<f32[n, 2]>
  // CHECK-NEXT: pl.yield
  %p = pl.map mul %wa, %wb : (!rows, !rows) -> !rows
  pl.yield %p : !rows
}

// CHECK-LABEL: ["uniform"]
pl.model(%x "x": !rows) -> ["uniform"] {
  %a = pl.constant <f32 [5.0, 5.0]> : !row
  %w = pl.broadcast %a : (!row) -> !rows
  // CHECK-NEXT: pl.constant <f32 [5.0{{0*e.00}}]> : !pl.tensor<f32[1]>
  // CHECK-NEXT: pl.broadcast {{.*}} -> !pl.tensor<f32["2*n"]>
  // CHECK-NEXT: pl.yield
  %r = pl.reshape %w : (!rows) -> !pl.tensor<f32["2*n"]>
  pl.yield %r : !pl.tensor<f32["2*n"]>
}

// CHECK-LABEL: ["known dim", "unknown dim"]
pl.model(%x "x": !rows) -> ["known dim", "unknown dim"] {
  // CHECK-NEXT: pl.constant <i64 [7]> : !pl.tensor<i64[]>
  %k = pl.dim <7> : !pl.tensor<i64[]>
  // CHECK-NEXT: pl.dim <n>
  %n = pl.dim <n> : !pl.tensor<i64[]>
  pl.yield %k, %n : !pl.tensor<i64[]>, !pl.tensor<i64[]>
}

// CHECK-LABEL: ["small iota", "large iota", "large pad"]
pl.model() -> ["small iota", "large iota", "large pad"] {
  %i = pl.iota 0 : !i2
  // CHECK-NEXT: pl.constant <i64 [0, -1]>
  %small = pl.map neg %i : (!i2) -> !i2
  // CHECK-NEXT: pl.iota
  %j = pl.iota 0 : !pl.tensor<i64[100000]>
  // CHECK-NEXT: pl.map neg
  %large = pl.map neg %j : (!pl.tensor<i64[100000]>) -> !pl.tensor<i64[100000]>
  %zero = pl.constant <i64 [0]> : !pl.tensor<i64[]>
  // CHECK: pl.pad
  %pad = pl.pad low <3> %small, %zero : (!i2, !pl.tensor<i64[]>) -> !pl.tensor<i64[100000]>
  pl.yield %small, %large, %pad : !i2, !pl.tensor<i64[100000]>, !pl.tensor<i64[100000]>
}

// CHECK-LABEL: ["zero divisor", "bad index"]
pl.model() -> ["zero divisor", "bad index"] {
  %a = pl.constant <i64 [4, 5]> : !i2
  %b = pl.constant <i64 [2, 0]> : !i2
  // CHECK: pl.map div
  %q = pl.map div %a, %b : (!i2, !i2) -> !i2
  // CHECK: pl.gather
  %g = pl.gather [-1] %a, %b : (!i2, !i2) -> !i2
  pl.yield %q, %g : !i2, !i2
}

// CHECK-LABEL: ["windows and zeros"]
pl.model() -> ["windows and zeros"] {
  %c = pl.constant <f32 [1.0, 2.0]> : !pl.tensor<f32[2]>
  %zero = pl.constant <f32 [0.0]> : !pl.tensor<f32[]>
  %0 = pl.pad low <0> %c, %zero : (!pl.tensor<f32[2]>, !pl.tensor<f32[]>) -> !pl.tensor<f32[99]>
  // CHECK: pl.window
  %1 = pl.window 0 stride 1 dilation 1 %0 : (!pl.tensor<f32[99]>) -> !pl.tensor<f32[50, 50]>
  // CHECK: pl.pad
  %2 = pl.pad low <0> %c, %zero : (!pl.tensor<f32[2]>, !pl.tensor<f32[]>) -> !pl.tensor<f32[2500]>
  %3 = pl.reshape %1 : (!pl.tensor<f32[50, 50]>) -> !pl.tensor<f32[2500]>
  %4 = pl.map add %2, %3 : (!pl.tensor<f32[2500]>, !pl.tensor<f32[2500]>) -> !pl.tensor<f32[2500]>
  pl.yield %4 : !pl.tensor<f32[2500]>
}

!half = !pl.tensor<f16[2, 2]>
!matrix = !pl.tensor<f32[2, 2]>

// A widening of weights stays. That of a bias is folded.
// CHECK-LABEL: ["narrow", "bias"]
pl.model(%x "x": !rows) -> ["narrow", "bias"] {
  // CHECK-NEXT: pl.constant <f16
  // CHECK-NEXT: pl.map cast
  // CHECK-NEXT: pl.transpose
  // CHECK-NEXT: pl.matmul
  %h = pl.constant <f16 [1.0, 2.0, 3.0, 4.0]> : !half
  %wide = pl.map cast %h : (!half) -> !matrix
  %t = pl.transpose [1, 0] %wide : (!matrix) -> !matrix
  %0 = pl.matmul %x, %t : (!rows, !matrix) -> !rows
  // CHECK-NEXT: pl.constant <f32
  // CHECK-NEXT: pl.yield
  %b = pl.constant <f16 [1.0, 2.0]> : !pl.tensor<f16[1, 2]>
  %1 = pl.map cast %b : (!pl.tensor<f16[1, 2]>) -> !row
  pl.yield %0, %1 : !rows, !row
}

// CHECK-LABEL: ["arithmetic on weights"]
pl.model(%x "x": !rows) -> ["arithmetic on weights"] {
  // CHECK-NEXT: %[[W:.*]] = pl.constant <f32 [8.0{{0*e.00}}, 1.2{{0*e.01}}, 1.8{{0*e.01}}, 2.6{{0*e.01}}]>
  // CHECK-NEXT: pl.matmul %arg0, %[[W]]
  %h = pl.constant <f16 [1.0, 2.0, 3.0, 4.0]> : !half
  %wide = pl.map cast %h : (!half) -> !matrix
  %square = pl.matmul %wide, %wide : (!matrix, !matrix) -> !matrix
  %w = pl.map add %wide, %square : (!matrix, !matrix) -> !matrix
  %0 = pl.matmul %x, %w : (!rows, !matrix) -> !rows
  pl.yield %0 : !rows
}
