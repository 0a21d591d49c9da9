// Every op prints as it is written here, and that text and the generic form both parse back.
// RUN: pliant-opt %s > %t && FileCheck %s < %t
// RUN: pliant-opt %t | diff %t -
// RUN: pliant-opt --mlir-print-op-generic %s | pliant-opt | diff %t -

!x = !pl.tensor<f32[n, 2]>
!w = !pl.tensor<f32[2, 2]>
!i = !pl.tensor<i64[n, 2]>
!b = !pl.tensor<bool[n, 2]>
!f = !pl.tensor<f32[]>
!size = !pl.tensor<i64[]>

// CHECK: pl.model(%arg0 "x": !pl.tensor<f32[n, 2]>, %arg1 "a \22b\22": !pl.tensor<f32[]>) -> ["primitives"]
pl.model(%x "x": !x, %f "a \"b\"": !f) -> ["primitives"] {
  // CHECK-NEXT: pl.constant packed <f32 [1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00]>
  %w = pl.constant packed <f32 [1.0, 2.0, 3.0, 4.0]> : !w
  // CHECK-NEXT: pl.dim <"2*n"> : !pl.tensor<i64[]>
  %d = pl.dim <"n + n"> : !size
  // CHECK-NEXT: pl.iota 1 : !pl.tensor<i64[n, 2]>
  %i = pl.iota 1 : !i
  // CHECK-NEXT: pl.map mul relaxed %arg0, %arg0 :
  %0 = pl.map mul relaxed %x, %x : (!x, !x) -> !x
  // CHECK-NEXT: pl.map cast %arg0 : (!pl.tensor<f32[n, 2]>) -> !pl.tensor<bool[n, 2]>
  %b = pl.map cast %x : (!x) -> !b
  // CHECK-NEXT: pl.broadcast %arg0 : {{.*}} -> !pl.tensor<f32[m, 2]>
  %1 = pl.broadcast %x : (!x) -> !pl.tensor<f32[m, 2]>
  // CHECK-NEXT: pl.reshape %arg0 : {{.*}} -> !pl.tensor<f32["2*n"]>
  %2 = pl.reshape %x : (!x) -> !pl.tensor<f32["2*n"]>
  // CHECK-NEXT: pl.transpose [1, 0] %arg0
  %3 = pl.transpose [1, 0] %x : (!x) -> !pl.tensor<f32[2, n]>
  // CHECK-NEXT: pl.slice from <"n - 1", 0> by <-1, 1> %arg0
  %4 = pl.slice from <"n - 1", 0> by <-1, 1> %x : (!x) -> !x
  // CHECK-NEXT: pl.pad low <n, -1> %arg0, %arg1
  %5 = pl.pad low <n, -1> %x, %f : (!x, !f) -> !pl.tensor<f32["2*n", 1]>
  // CHECK-NEXT: pl.concat 1 %arg0, %arg0
  %6 = pl.concat 1 %x, %x : (!x, !x) -> !pl.tensor<f32[n, 4]>
  // CHECK-NEXT: pl.gather [-1, 1] %arg0, %2
  %7 = pl.gather [-1, 1] %x, %i : (!x, !i) -> !x
  // CHECK-NEXT: pl.reduce product [0, 1] %arg0
  %8 = pl.reduce product [0, 1] %x : (!x) -> !pl.tensor<f32[1, 1]>
  // CHECK-NEXT: pl.scan min 0 %arg0
  %9 = pl.scan min 0 %x : (!x) -> !x
  // CHECK-NEXT: pl.matmul packed %arg0, %0
  %10 = pl.matmul packed %x, %w : (!x, !w) -> !x
  // CHECK-NEXT: pl.arg_sort 1 descending %arg0
  %11 = pl.arg_sort 1 descending %x : (!x) -> !i
  // CHECK-NEXT: pl.true_positions %4
  %12 = pl.true_positions %b : (!b) -> !pl.tensor<i64[k]>
  // CHECK-NEXT: pl.fusion stitch(%arg0)
  %13 = pl.fusion stitch(%x) : (!x) -> !x {
  ^body(%a: !x):
    // CHECK: pl.stage %arg2
    %s = pl.stage %a : (!x) -> !x
    pl.yield %s : !x
  }
  pl.yield %13 : !x
}

// CHECK: "x": !pl.tensor<f32[n, 2]> declared !pl.tensor<f32[m, 2]>
// CHECK-SAME: attributes {defaults = [unit, [#pl.data<i64 [3]>, !pl.tensor<i64[]>]]}
pl.model(%x "x": !x declared !pl.tensor<f32[m, 2]>, %t "t": !size) -> ["control"]
    attributes {defaults = [unit, [#pl.data<i64 [3]>, !size]]} {
  // CHECK-NEXT: pl.check <"n <= 512"> else "has {0} of {1}" <n, 512>
  pl.check <"n <= 512"> else "has {0} of {1}" <n, 512>
  // CHECK-NEXT: pl.bind <"$t"> = %arg1 : !pl.tensor<i64[]>
  pl.bind <"$t"> = %t : !size
  // CHECK-NEXT: pl.if <"n >= 1"> binds <p> : (!pl.tensor<f32[p, 2]>) {
  %0 = pl.if <"n >= 1"> binds <p> : (!pl.tensor<f32[p, 2]>) {
    pl.yield %x : !x
  // CHECK: } else {
  } else {
    pl.yield %x : !x
  }
  // CHECK: pl.loop <i> below <"$t"> while <1> binds <>{{ ?}}(%arg0)
  %1:2 = pl.loop <i> below <"$t"> while <1> binds <> (%x) : (!x) -> (!x, !pl.tensor<i64[i]>) {
  ^body(%a: !x):
    // CHECK: pl.continue <"i <= 3"> %arg2, %arg1
    pl.continue <"i <= 3"> %a, %t : !x, !size
  }
  pl.yield %1#0 : !x
}
