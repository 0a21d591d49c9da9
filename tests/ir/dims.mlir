// The verifier holds dims to the known facts.
// RUN: pliant-opt --split-input-file --verify-diagnostics %s

// A reshape whose counts always differ.
pl.model(%a "a": !pl.tensor<f32[n, 2]>) -> [] {
  // expected-error @+1 {{expects the same number of elements}}
  %0 = pl.reshape %a : (!pl.tensor<f32[n, 2]>) -> !pl.tensor<f32["2*n + 1"]>
  pl.yield
}

// -----
// The same, known only from a check.
pl.model(%a "a": !pl.tensor<f32[n]>, %b "b": !pl.tensor<f32[m]>) -> [] {
  pl.check <"n < m"> else "" <>
  // expected-error @+1 {{expects the same number of elements}}
  %0 = pl.reshape %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[m]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  pl.check <"n >= 2"> else "" <>
  pl.check <"n <= 7"> else "" <>
  // expected-error @+1 {{expects input dims that are the result's or 1}}
  %0 = pl.broadcast %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[8]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  pl.check <"n <= 4"> else "" <>
  // expected-error @+1 {{expects to stay within its input}}
  %0 = pl.slice from <3> by <1> %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[2]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[4]>) -> [] {
  // expected-error @+1 {{expects to stay within its input}}
  %0 = pl.slice from <1> by <-1> %a : (!pl.tensor<f32[4]>) -> !pl.tensor<f32[3]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  pl.check <"n >= 1"> else "" <>
  // expected-error @+1 {{expects to stay within its input}}
  %0 = pl.window 0 stride 1 dilation 1 %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n, 3]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  pl.check <"n >= 1"> else "" <>
  // expected-error @+1 {{expects the sum of the sizes}}
  %0 = pl.concat 0 %a, %a : (!pl.tensor<f32[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32["3*n"]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<u8[n]>) -> [] {
  pl.check <"n <= 3"> else "" <>
  // expected-error @+1 {{expects a byte for each two elements}}
  %0 = pl.nibbles %a : (!pl.tensor<u8[n]>) -> !pl.tensor<u4[8]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, 2]>, %i "i": !pl.tensor<i64[8]>) -> [] {
  pl.check <"n <= 4"> else "" <>
  // expected-error @+1 {{expects to stay within its input}}
  %0 = pl.gather [0, -1] %a, %i : (!pl.tensor<f32[n, 2]>, !pl.tensor<i64[8]>) -> !pl.tensor<f32[8]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>, %s "s": !pl.tensor<i64[]>) -> [] {
  // expected-error @+1 {{expects an input with room}}
  %0 = pl.append 0 held <n> length <"n + 1"> %a, %s, %a : (!pl.tensor<f32[n]>, !pl.tensor<i64[]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  pl.check <"n <= 4"> else "" <>
  // expected-error @+1 {{expects no more positions}}
  %0 = pl.arg_sort 0 %a : (!pl.tensor<f32[n]>) -> !pl.tensor<i64[5]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<bool[n]>) -> [] {
  // expected-error @+1 {{expects no more positions}}
  %0 = pl.true_positions %a : (!pl.tensor<bool[n]>) -> !pl.tensor<i64["n + 1"]>
  pl.yield
}

// -----
// A result type that the operands do not give.
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{expects the result type}}
  %0 = pl.reshape %a : (!pl.tensor<f32[n]>) -> !pl.tensor<i32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, m]>) -> [] {
  // expected-error @+1 {{expects the result type}}
  %0 = pl.reduce sum [0] %a : (!pl.tensor<f32[n, m]>) -> !pl.tensor<f32[1, n]>
  pl.yield
}

// -----
// The condition of a branch is a fact in it, so one op can be right outside it and wrong inside.
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  %0 = pl.reshape %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[4]>
  pl.if <"n >= 5"> binds <> {
    // expected-error @+1 {{which the known facts rule out}}
    %1 = pl.reshape %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[4]>
    pl.yield
  } else {
    pl.yield
  }
  pl.yield
}

// -----
// The facts around a fusion hold in it.
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  pl.check <"n >= 5"> else "" <>
  %0 = pl.fusion loop(%a) : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[4]> {
  ^body(%b: !pl.tensor<f32[n]>):
    // expected-error @+1 {{which the known facts rule out}}
    %1 = pl.reshape %b : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[4]>
    pl.yield %1 : !pl.tensor<f32[4]>
  }
  pl.yield
}

// -----
// What is only unproved passes, as does a result without elements, and code that never runs.
pl.model(%a "a": !pl.tensor<f32[n]>, %b "b": !pl.tensor<f32[4, m]>) -> [] {
  pl.check <"n <= 4"> else "" <>
  %0 = pl.reshape %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[m]>
  %1 = pl.slice from <9> by <1> %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[0]>
  %2 = pl.slice from <9, 0> by <1, 1> %b : (!pl.tensor<f32[4, m]>) -> !pl.tensor<f32[1, m]>
  pl.if <"n >= 8"> binds <> {
    %3 = pl.slice from <7> by <1> %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[1]>
    pl.yield
  } else {
    pl.yield
  }
  pl.if <"m >= 1"> binds <> {
    %3 = pl.reshape %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[8]>
    pl.check <"n == 8"> else "" <>
    pl.yield
  } else {
    pl.yield
  }
  pl.yield
}
