// RUN: pliant-opt --simplify %s | FileCheck %s
// RUN: pliant-opt --remove-dead-code %s | FileCheck %s --check-prefix=DEAD

!v = !pl.tensor<f32[n]>
!f = !pl.tensor<f32[]>

// Each step opens the way for another pass: n is 1, so the factor folds to 1, so the product goes,
// so the two exponentials are one.
// CHECK-LABEL: pl.model
pl.model(%x "x": !v) -> ["y"] {
  // CHECK-NEXT: pl.check <"n == 1">
  // DEAD: pl.check
  pl.check <"n == 1"> else "needs one element" <>
  // DEAD-NEXT: pl.dim
  %unused = pl.map sin %x : (!v) -> !v
  %also_unused = pl.map cos %unused : (!v) -> !v
  %n = pl.dim <n> : !pl.tensor<i64[]>
  %float = pl.map cast %n : (!pl.tensor<i64[]>) -> !f
  %element = pl.reshape %float : (!f) -> !pl.tensor<f32[1]>
  %factor = pl.broadcast %element : (!pl.tensor<f32[1]>) -> !v
  %product = pl.map mul %x, %factor : (!v, !v) -> !v
  // CHECK-NEXT: %[[E:.*]] = pl.map exp %arg0
  %a = pl.map exp %product : (!v) -> !v
  %b = pl.map exp %x : (!v) -> !v
  // CHECK-NEXT: pl.map add %[[E]], %[[E]]
  %sum = pl.map add %a, %b : (!v, !v) -> !v
  // CHECK-NEXT: pl.yield
  pl.yield %sum : !v
}
