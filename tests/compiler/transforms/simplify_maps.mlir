// RUN: pliant-opt --simplify-algebra %s | FileCheck %s

!f = !pl.tensor<f32[]>
!i = !pl.tensor<i64[]>
!i16 = !pl.tensor<i16[]>
!b = !pl.tensor<bool[]>

// CHECK-LABEL: ["floats"]
pl.model(%x "x": !f) -> ["floats"] {
  %zero = pl.constant <f32 [0.0]> : !f
  %one = pl.constant <f32 [1.0]> : !f
  %two = pl.constant <f32 [2.0]> : !f
  %0 = pl.map mul %one, %x : (!f, !f) -> !f
  %1 = pl.map div %0, %one : (!f, !f) -> !f
  %2 = pl.map sub %1, %zero : (!f, !f) -> !f
  %3 = pl.map pow %2, %one : (!f, !f) -> !f
  // CHECK-NEXT: pl.map mul %arg0, %arg0
  // CHECK-NEXT: pl.yield
  %4 = pl.map pow %3, %two : (!f, !f) -> !f
  pl.yield %4 : !f
}

// Each of these differs from its operand at -0, NaN or an infinity.
// CHECK-LABEL: ["kept"]
pl.model(%x "x": !f) -> ["kept"] {
  %zero = pl.constant <f32 [0.0]> : !f
  %one = pl.constant <f32 [1.0]> : !f
  // CHECK: pl.map add
  %0 = pl.map add %x, %zero : (!f, !f) -> !f
  // CHECK-NEXT: pl.map mul
  %1 = pl.map mul %0, %zero : (!f, !f) -> !f
  // CHECK-NEXT: pl.map sub
  %2 = pl.map sub %1, %1 : (!f, !f) -> !f
  // CHECK-NEXT: pl.map div
  %3 = pl.map div %one, %2 : (!f, !f) -> !f
  // CHECK-NEXT: pl.map eq
  %4 = pl.map eq %3, %3 : (!f, !f) -> !b
  pl.yield %4 : !b
}

// CHECK-LABEL: ["integer", "logic"]
pl.model(%x "x": !i, %p "p": !b) -> ["integer", "logic"] {
  %zero = pl.constant <i64 [0]> : !i
  %true = pl.constant <bool [1]> : !b
  %false = pl.constant <bool [0]> : !b
  %0 = pl.map add %zero, %x : (!i, !i) -> !i
  %1 = pl.map select %false, %zero, %0 : (!b, !i, !i) -> !i
  %2 = pl.map select %p, %1, %1 : (!b, !i, !i) -> !i
  %3 = pl.map not %p : (!b) -> !b
  %4 = pl.map not %3 : (!b) -> !b
  %5 = pl.map or %3, %true : (!b, !b) -> !b
  %6 = pl.map and %5, %4 : (!b, !b) -> !b
  %7 = pl.map or %6, %false : (!b, !b) -> !b
  // CHECK-NEXT: pl.yield %arg0, %arg1
  pl.yield %2, %7 : !i, !b
}

// CHECK-LABEL: ["lossless", "rounds", "saturates"]
pl.model(%x "x": !i16, %y "y": !f) -> ["lossless", "rounds", "saturates"] {
  // CHECK-NEXT: %[[WIDE:.*]] = pl.map cast %arg0
  %wide = pl.map cast %x : (!i16) -> !f
  %lossless = pl.map cast %wide : (!f) -> !i16
  // CHECK-NEXT: %[[HALF:.*]] = pl.map cast %arg1
  %half = pl.map cast %y : (!f) -> !pl.tensor<f16[]>
  // CHECK-NEXT: pl.map cast %[[HALF]]
  %rounds = pl.map cast %half : (!pl.tensor<f16[]>) -> !f
  // CHECK-NEXT: pl.map cast %[[WIDE]]
  %saturates = pl.map cast %wide : (!f) -> !pl.tensor<u8[]>
  // CHECK-NEXT: pl.yield %arg0
  pl.yield %lossless, %rounds, %saturates : !i16, !f, !pl.tensor<u8[]>
}

!row = !pl.tensor<i64[1, n]>
!bools = !pl.tensor<bool[1, n]>

// CHECK-LABEL: ["decided", "open"]
pl.model(%x "x": !row) -> ["decided", "open"] {
  %iota = pl.iota 0 : !pl.tensor<i64[n]>
  %row = pl.reshape %iota : (!pl.tensor<i64[n]>) -> !row
  %zero = pl.constant <i64 [0]> : !pl.tensor<i64[1, 1]>
  %zeros = pl.broadcast %zero : (!pl.tensor<i64[1, 1]>) -> !row
  // CHECK-NOT: pl.map
  // CHECK: pl.constant <bool [1]>
  %decided = pl.map le %zeros, %row : (!row, !row) -> !bools
  // CHECK: pl.map lt
  %open = pl.map lt %zeros, %row : (!row, !row) -> !bools
  pl.yield %decided, %open : !bools, !bools
}

!mask = !pl.tensor<i64[b, 1, s]>
!full = !pl.tensor<i64[b, s, s]>

// CHECK-LABEL: ["sunk", "may fault"]
pl.model(%x "x": !mask) -> ["sunk", "may fault"] {
  %one = pl.constant <i64 [1]> : !pl.tensor<i64[1, 1, 1]>
  %ones = pl.broadcast %one : (!pl.tensor<i64[1, 1, 1]>) -> !full
  %wide = pl.broadcast %x : (!mask) -> !full
  // CHECK: pl.map sub {{.*}} -> !pl.tensor<i64[b, 1, s]>
  %0 = pl.map sub %ones, %wide : (!full, !full) -> !full
  // CHECK-NEXT: pl.map cast {{.*}} -> !pl.tensor<bool[b, 1, s]>
  // CHECK-NEXT: pl.broadcast {{.*}} -> !pl.tensor<bool[b, s, s]>
  %1 = pl.map cast %0 : (!full) -> !pl.tensor<bool[b, s, s]>
  // CHECK-NEXT: pl.map div {{.*}} -> !pl.tensor<i64[b, s, s]>
  %2 = pl.map div %ones, %wide : (!full, !full) -> !full
  pl.yield %1, %2 : !pl.tensor<bool[b, s, s]>, !full
}
