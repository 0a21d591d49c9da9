// RUN: pliant-opt --print-shape-facts %s -o /dev/null | FileCheck %s

pl.model(%x "x": !pl.tensor<f32[a, b, c, d, t]>, %k "k": !pl.tensor<i64[]>) -> [] {
  // CHECK: scope: whole model
  // CHECK-NEXT: dim equality: {{a == c|c == a}}, from add
  pl.check <"a == c"> else "" <> loc("add")
  // CHECK-NEXT: collapse equality: a*b == t, from reshape
  pl.check <"a*b == t"> else "" <> loc("reshape")
  // CHECK-NEXT: range: b <= 512, from table
  pl.check <"b <= 512"> else "" <> loc("table")
  // What is known already is no new fact.
  pl.check <"b <= 600"> else "" <> loc("wider table")
  // CHECK-NEXT: divisibility: d % 4 == 0, from split
  pl.check <"d % 4 == 0"> else "" <> loc("split")

  // CHECK-NEXT: scope: then branch of choice
  // CHECK-NEXT: range: b <= 7, from choice
  %r = pl.if <"b < 8"> binds <> : (!pl.tensor<i64[]>) {
    // CHECK-NEXT: range: a <= 2, from inner
    pl.check <"a <= 2"> else "" <> loc("inner")
    pl.yield %k : !pl.tensor<i64[]>
  // CHECK-NEXT: scope: else branch of choice
  // CHECK-NEXT: range: b >= 8, from choice
  } else {
    pl.yield %k : !pl.tensor<i64[]>
  } loc("choice")

  // CHECK-NEXT: scope: after choice
  // CHECK-NEXT: range: a <= 3, from outer
  pl.check <"a <= 3"> else "" <> loc("outer")

  // CHECK-NEXT: scope: after top k
  pl.bind <"$k"> = %k : !pl.tensor<i64[]> loc("top k")
  // CHECK-NEXT: range: $k >= 0, from top k
  pl.check <"$k >= 0"> else "" <> loc("top k")
  pl.yield
}
