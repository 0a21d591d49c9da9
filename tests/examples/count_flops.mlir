// RUN: pliant-opt %s --load-pass-plugin=%libraries/libcount_flops.so \
// RUN:   --pass-pipeline='builtin.module(pl.model(cse, count-flops))' --verify-diagnostics

// CSE merges the two matmuls before they are counted.
// expected-remark @below {{flops of all matmuls: 16*seq*seq}}
pl.model(%q "q": !pl.tensor<f32[seq, 8]>, %k "k": !pl.tensor<f32[8, seq]>) -> ["a", "b"] {
  // expected-remark @below {{flops: 16*seq*seq}}
  %a = pl.matmul %q, %k : (!pl.tensor<f32[seq, 8]>, !pl.tensor<f32[8, seq]>) -> !pl.tensor<f32[seq, seq]>
  %b = pl.matmul %q, %k : (!pl.tensor<f32[seq, 8]>, !pl.tensor<f32[8, seq]>) -> !pl.tensor<f32[seq, seq]>
  pl.yield %a, %b : !pl.tensor<f32[seq, seq]>, !pl.tensor<f32[seq, seq]>
}
