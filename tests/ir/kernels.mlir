// The verifiers of the `pk` dialect.
// RUN: pliant-opt %s --split-input-file --verify-diagnostics

pk.kernel @odd [] {
  // expected-error @below {{expects blocks of at most two dims, which are powers of two}}
  %0 = pl.iota 0 : !pl.tensor<i64[6]>
  pk.yield
}

// -----

pk.kernel @flattens [] {
  %0 = pl.iota 0 : !pl.tensor<i64[4, 8]>
  // expected-error @below {{expects to be outside a kernel, at least in this form}}
  %1 = pl.reshape %0 : (!pl.tensor<i64[4, 8]>) -> !pl.tensor<i64[32]>
  pk.yield
}

// -----

!i = !pl.tensor<i64[]>
!b = !pl.tensor<bool[]>
pk.kernel @wrong_element ["x"] {
^bb0(%x: !pk.array<f32>, %at: !i):
  %on = pl.constant <bool [1]> : !b
  // expected-error @below {{expects i64 offsets, a bool mask and the array's elements}}
  %0 = pk.load %x, %at, %on, %at : (!pk.array<f32>, !i, !b, !i) -> !i
  pk.yield
}

// -----

!i = !pl.tensor<i64[]>
!b = !pl.tensor<bool[]>
pk.kernel @changes_type [] {
^bb0(%n: !i):
  %on = pl.constant <bool [1]> : !b
  %0:2 = pk.while %on, %n : (!b, !i) -> (!b, !i) {
  ^bb0(%goes_on: !b, %carried: !i):
    // expected-error @below {{expects the types of the results of the op around it}}
    pk.yield %on, %on : !b, !b
  }
  pk.yield
}

// -----

!m = !pl.tensor<i64[4, 8]>
!f = !pl.tensor<f32[4, 8]>
pk.kernel @misfit [] {
  %0 = pl.iota 0 : !m
  %1 = pl.map cast %0 : (!m) -> !f
  // expected-error @below {{expects two matrices of one type that fit each other and their sums}}
  %2 = pk.dot %1, %1 : (!f, !f) -> !f
  pk.yield
}

// -----

!i = !pl.tensor<i64[]>
!b = !pl.tensor<bool[]>
pk.kernel @fill ["x", "y"] {
^bb0(%x: !pk.array<i64>, %y: !pk.array<i64>):
  %id = pk.program_id 0 : !i
  %on = pl.constant <bool [1]> : !b
  pk.store %x, %id, %on, %id : !pk.array<i64>, !i, !b, !i
  pk.yield
}
!list = !pl.tensor<i64[n]>
pl.model(%x "x": !list) -> ["y"] {
  // expected-error @below {{a result for each array that it stores to}}
  %y = pk.launch @fill grid <n, 1, 1> scalars <> updates 0 (%x) : (!list) -> !list
  pl.yield %y : !list
}
