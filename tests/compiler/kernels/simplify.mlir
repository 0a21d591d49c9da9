// RUN: pliant-opt %s --simplify-kernels | FileCheck %s

!i = !pl.tensor<i64[]>
!b = !pl.tensor<bool[]>
!i1 = !pl.tensor<i64[1]>
!b1 = !pl.tensor<bool[1]>
!is = !pl.tensor<i64[8]>
!bs = !pl.tensor<bool[8]>

// Constants fold, equal ops merge and dead ones go. A load stays, for the sake of its check.
// CHECK-LABEL: pk.kernel @tidies
// CHECK: %[[SIX:.*]] = pl.constant <i64 [6]>
// CHECK: %[[ID:.*]] = pk.program_id
// CHECK-NEXT: pk.load %{{.*}}, %[[ID]], %{{.*}}, %[[SIX]]
// CHECK-NEXT: pk.store %{{.*}}, %[[ID]], %{{.*}}, %[[ID]]
// CHECK-NEXT: pk.yield
pk.kernel @tidies ["x"] {
^bb0(%x: !pk.array<i64>):
  %on = pl.constant <bool [1]> : !b
  %three = pl.constant <i64 [3]> : !i
  %six = pl.map add %three, %three : (!i, !i) -> !i
  %zero = pl.map sub %six, %six : (!i, !i) -> !i
  %id = pk.program_id 0 : !i
  %again = pk.program_id 0 : !i
  %at = pl.map add %zero, %id : (!i, !i) -> !i
  %dead = pl.map mul %id, %six : (!i, !i) -> !i
  %unread = pk.load %x, %at, %on, %six : (!pk.array<i64>, !i, !b, !i) -> !i
  pk.store %x, %at, %on, %again : !pk.array<i64>, !i, !b, !i
  pk.yield
}

// A block of offsets that moves as a whole is carried as one number.
// CHECK-LABEL: pk.kernel @moves
// CHECK: pk.while {{.*}} -> (!pl.tensor<bool[]>, !pl.tensor<i64[]>)
pk.kernel @moves ["x"] {
^bb0(%x: !pk.array<i64>, %step: !i):
  %on = pl.constant <bool [1]> : !b
  %one = pl.reshape %on : (!b) -> !b1
  %all = pl.broadcast %one : (!b1) -> !bs
  %first = pl.iota 0 : !is
  %last:2 = pk.while %on, %first : (!b, !is) -> (!b, !is) {
  ^bb0(%goes_on: !b, %at: !is):
    pk.store %x, %at, %all, %first : !pk.array<i64>, !is, !bs, !is
    %single = pl.reshape %step : (!i) -> !i1
    %steps = pl.broadcast %single : (!i1) -> !is
    %next = pl.map add %at, %steps : (!is, !is) -> !is
    pk.yield %on, %next : !b, !is
  }
  pk.yield
}
