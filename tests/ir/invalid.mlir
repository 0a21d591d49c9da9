// RUN: pliant-opt --split-input-file --verify-diagnostics %s

pl.model() -> [] {
  // expected-error @+1 {{a static type that matches its data}}
  %0 = pl.constant <i64 [1, 2]> : !pl.tensor<i64[3]>
  pl.yield
}

// -----
pl.model() -> [] {
  // expected-error @+1 {{a static type that matches its data}}
  %0 = pl.constant <i64 [1]> : !pl.tensor<i32[1]>
  pl.yield
}

// -----
pl.model() -> [] {
  // expected-error @+1 {{a matrix if packed}}
  %0 = pl.constant packed <f32 [1.0]> : !pl.tensor<f32[1]>
  pl.yield
}

// -----
pl.model() -> [] {
  // expected-error @+1 {{an i64 of rank 0}}
  %0 = pl.dim <n> : !pl.tensor<i64[1]>
  pl.yield
}

// -----
pl.model() -> [] {
  // expected-error @+1 {{an i64 result that has its axis}}
  %0 = pl.iota 1 : !pl.tensor<i64[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{wrong number of operands}}
  %0 = pl.map add %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<i32[n]>) -> [] {
  // expected-error @+1 {{does not take i32}}
  %0 = pl.map exp %a : (!pl.tensor<i32[n]>) -> !pl.tensor<i32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{does not take f32}}
  %0 = pl.map mod %a, %a : (!pl.tensor<f32[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<i8[n]>) -> [] {
  // expected-error @+1 {{does not take i8}}
  %0 = pl.map shl %a, %a : (!pl.tensor<i8[n]>, !pl.tensor<i8[n]>) -> !pl.tensor<i8[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<bool[n]>) -> [] {
  // expected-error @+1 {{does not take bool}}
  %0 = pl.map lt %a, %a : (!pl.tensor<bool[n]>, !pl.tensor<bool[n]>) -> !pl.tensor<bool[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>, %b "b": !pl.tensor<f32[1]>) -> [] {
  // expected-error @+1 {{expects operand 1 to be}}
  %0 = pl.map add %a, %b : (!pl.tensor<f32[n]>, !pl.tensor<f32[1]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{expects operand 0 to be}}
  %0 = pl.map select %a, %a, %a : (!pl.tensor<f32[n]>, !pl.tensor<f32[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{another result dtype}}
  %0 = pl.map eq %a, %a : (!pl.tensor<f32[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[2]>) -> [] {
  // expected-error @+1 {{input dims that are the result's or 1}}
  %0 = pl.broadcast %a : (!pl.tensor<f32[2]>) -> !pl.tensor<f32[4]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[]>) -> [] {
  // expected-error @+1 {{the same dtype and rank}}
  %0 = pl.broadcast %a : (!pl.tensor<f32[]>) -> !pl.tensor<f32[4]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[2, 3]>) -> [] {
  // expected-error @+1 {{number of elements}}
  %0 = pl.reshape %a : (!pl.tensor<f32[2, 3]>) -> !pl.tensor<f32[7]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, n]>) -> [] {
  // expected-error @+1 {{a permutation}}
  %0 = pl.transpose [1, 1] %a : (!pl.tensor<f32[n, n]>) -> !pl.tensor<f32[n, n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, m]>) -> [] {
  // expected-error @+1 {{the permuted dims}}
  %0 = pl.transpose [1, 0] %a : (!pl.tensor<f32[n, m]>) -> !pl.tensor<f32[n, m]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{a start and a step for each axis}}
  %0 = pl.slice from <0> by <> %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[1]>) -> [] {
  // expected-error @+1 {{a fill of rank 0}}
  %0 = pl.pad low <0> %a, %a : (!pl.tensor<f32[1]>, !pl.tensor<f32[1]>) -> !pl.tensor<f32[2]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{one of their axes}}
  %0 = pl.concat -1 %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[1]>, %b "b": !pl.tensor<f64[1]>) -> [] {
  // expected-error @+1 {{one dtype and rank}}
  %0 = pl.concat 0 %a, %b : (!pl.tensor<f32[1]>, !pl.tensor<f64[1]>) -> !pl.tensor<f32[2]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[1, n]>, %b "b": !pl.tensor<f32[1, m]>) -> [] {
  // expected-error @+1 {{identical other dims}}
  %0 = pl.concat 0 %a, %b : (!pl.tensor<f32[1, n]>, !pl.tensor<f32[1, m]>) -> !pl.tensor<f32[2, n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[2]>) -> [] {
  // expected-error @+1 {{the sum of the sizes}}
  %0 = pl.concat 0 %a, %a : (!pl.tensor<f32[2]>, !pl.tensor<f32[2]>) -> !pl.tensor<f32[5]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, n]>, %b "b": !pl.tensor<i64[n]>) -> [] {
  // expected-error @+1 {{a source for each input axis}}
  %0 = pl.gather [-1, 3] %a, %b : (!pl.tensor<f32[n, n]>, !pl.tensor<i64[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>, %b "b": !pl.tensor<u8[n]>) -> [] {
  // expected-error @+1 {{indices with the result's dims}}
  %0 = pl.gather [-1] %a, %b : (!pl.tensor<f32[n]>, !pl.tensor<u8[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, n]>) -> [] {
  // expected-error @+1 {{bad axes}}
  %0 = pl.reduce sum [1, 0] %a : (!pl.tensor<f32[n, n]>) -> !pl.tensor<f32[1, 1]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f16[n]>) -> [] {
  // expected-error @+1 {{an integer, f32 or f64 result}}
  %0 = pl.reduce sum [0] %a : (!pl.tensor<f16[n]>) -> !pl.tensor<f16[1]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{one of its axes}}
  %0 = pl.scan sum 1 %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n, m]>) -> [] {
  // expected-error @+1 {{M, K] x}}
  %0 = pl.matmul %a, %a : (!pl.tensor<f32[n, m]>, !pl.tensor<f32[n, m]>) -> !pl.tensor<f32[n, m]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{M, K] x}}
  %0 = pl.matmul %a, %a : (!pl.tensor<f32[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{an i64 result with the input's other dims}}
  %0 = pl.arg_sort 0 %a : (!pl.tensor<f32[n]>) -> !pl.tensor<i32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<u8[n]>) -> [] {
  // expected-error @+1 {{a bool input}}
  %0 = pl.true_positions %a : (!pl.tensor<u8[n]>) -> !pl.tensor<i64[k]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{to be in a fusion}}
  %0 = pl.stage %a : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<i64[2]>) -> [] {
  // expected-error @+1 {{one i64 element for each symbol}}
  pl.bind <k> = %a : !pl.tensor<i64[2]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<i64[]>) -> [] {
  // expected-error @+1 {{one i64 element for each symbol}}
  pl.bind <"k + 1"> = %a : !pl.tensor<i64[]>
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{each branch to yield}}
  %0 = pl.if <1> binds <> : (!pl.tensor<f32[n]>) { pl.yield %a : !pl.tensor<f32[n]> } else { pl.yield }
  pl.yield
}

// -----
pl.model() -> [] {
  // expected-error @+1 {{a pl.continue with a value for each result}}
  pl.loop <i> below <2> while <1> binds <> () : () -> () { pl.yield }
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{carried and stacked values}}
  %0 = pl.loop <i> below <2> while <1> binds <> () : () -> !pl.tensor<f32[2, 1, n]> { pl.continue <1> %a : !pl.tensor<f32[n]> }
  pl.yield
}

// -----
pl.model(%a "a": !pl.tensor<f32[n]>) -> [] {
  // expected-error @+1 {{a body that takes its operands}}
  %0 = pl.fusion loop(%a) : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]> { ^body(%b: !pl.tensor<f32[m]>): pl.yield %b : !pl.tensor<f32[m]> }
  pl.yield
}

// -----
pl.model() -> [] {
  %0 = pl.fusion loop() : () -> !pl.tensor<i64[2]> {
    // expected-error @+1 {{must be an operand of the fusion}}
    %c = pl.constant <i64 [1, 2]> : !pl.tensor<i64[2]>
    pl.yield %c : !pl.tensor<i64[2]>
  }
  pl.yield
}

// -----
// expected-error @+1 {{a name for each output}}
pl.model() -> ["y"] { pl.yield }

// -----
// expected-error @+1 {{a tensor type for each input}}
pl.model(%a "a": !pl.tensor<f32[n]> declared f32) -> [] { pl.yield }

// -----
// expected-error @+1 {{a tensor type for each input}}
pl.model(%a "a": !pl.tensor<f32[n]> declared !pl.tensor<f32[n, 1]>) -> [] { pl.yield }

// -----
// expected-error @+1 {{unknown element type f8}}
!x = !pl.tensor<f8[n]>

// -----
// expected-error @+1 {{n +}}
!x = !pl.tensor<f32["n +"]>

// -----
// expected-error @+1 {{expected whole elements in hexadecimal}}
#x = #pl.data<f32 "0000">
