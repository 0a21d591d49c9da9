// RUN: pliant-opt --refine-shapes %s | FileCheck %s

// A later check refines what came before it, but not the declared inputs or the check itself.
// CHECK-LABEL: pl.model({{.*}} "a": !pl.tensor<f32[n]>, {{.*}} "b": !pl.tensor<f32[n]> declared !pl.tensor<f32[m]>)
pl.model(%a "a": !pl.tensor<f32[n]>, %b "b": !pl.tensor<f32[m]>) -> ["equal", "dim"] {
  // CHECK: pl.dim <n>
  %d = pl.dim <m> : !pl.tensor<i64[]>
  // CHECK: pl.slice from <"n - 1"> by <-1> {{.*}} -> !pl.tensor<f32[n]>
  %r = pl.slice from <"m - 1"> by <-1> %b : (!pl.tensor<f32[m]>) -> !pl.tensor<f32[m]>
  // CHECK: pl.check <"{{n == m|m == n}}"> else "adds {0} and {1}" <n, m>
  pl.check <"n == m"> else "adds {0} and {1}" <n, m>
  pl.yield %r, %d : !pl.tensor<f32[m]>, !pl.tensor<i64[]>
}

// CHECK-LABEL: ["range"]
pl.model(%t "t": !pl.tensor<f32[512]>, %x "x": !pl.tensor<f32[s]>) -> ["range"] {
  pl.check <"s <= 512"> else "is too long" <>
  // CHECK: pl.slice {{.*}} -> !pl.tensor<f32[s]>
  %r = pl.slice from <0> by <1> %t : (!pl.tensor<f32[512]>) -> !pl.tensor<f32["min(s, 512)"]>
  pl.yield %r : !pl.tensor<f32["min(s, 512)"]>
}

// CHECK-LABEL: ["confined"]
pl.model(%x "x": !pl.tensor<f32[n]>) -> ["confined"] {
  %r = pl.if <"n < 8"> binds <> : (!pl.tensor<f32[n]>) {
    pl.check <"n == 4"> else "needs 4" <>
    pl.yield %x : !pl.tensor<f32[n]>
  } else {
    pl.yield %x : !pl.tensor<f32[n]>
  }
  // CHECK: pl.yield %0 : !pl.tensor<f32[n]>
  pl.yield %r : !pl.tensor<f32[n]>
}

// CHECK-LABEL: ["decided"]
pl.model(%x "x": !pl.tensor<f32[n]>) -> ["decided"] {
  // CHECK-NEXT: pl.check <"n >= 8">
  pl.check <"n >= 8"> else "is too short" <>
  %r = pl.if <"n < 4"> binds <> : (!pl.tensor<f32[n]>) {
    %e = pl.map exp %x : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
    pl.yield %e : !pl.tensor<f32[n]>
  } else {
    // CHECK-NEXT: pl.check <"n <= 99">
    pl.check <"n <= 99"> else "is too long" <>
    // CHECK-NEXT: %[[LOG:.*]] = pl.map log
    %l = pl.map log %x : (!pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
    pl.yield %l : !pl.tensor<f32[n]>
  }
  // CHECK-NEXT: pl.yield %[[LOG]]
  pl.yield %r : !pl.tensor<f32[n]>
}
