// RUN: pliant-opt --mark-half-matmuls %s | FileCheck %s

!h = !pl.tensor<f16[n, n]>
!b = !pl.tensor<bf16[n, n]>
!f = !pl.tensor<f32[n, n]>

// CHECK-LABEL: ["half", "brain"]
pl.model(%x "x": !h, %y "y": !b) -> ["half", "brain"] {
  %0 = pl.map cast relaxed %x : (!h) -> !f loc("first")
  %1 = pl.transpose [1, 0] %0 : (!f) -> !f loc("first")
  // CHECK: pl.matmul {{.*}} {rounding = "f16"}
  %2 = pl.matmul %1, %1 : (!f, !f) -> !f loc("first")
  %half = pl.map cast relaxed %2 : (!f) -> !h loc("first")
  %3 = pl.map cast relaxed %y : (!b) -> !f loc("second")
  // CHECK: pl.matmul {{.*}} {rounding = "bf16"}
  %4 = pl.matmul %3, %3 : (!f, !f) -> !f loc("second")
  %brain = pl.map cast relaxed %4 : (!f) -> !b loc("second")
  pl.yield %half, %brain : !h, !b
}

// The model asks for f32 with a cast of its own, or by an operator that gives or takes f32.
// CHECK-LABEL: ["cast", "gives", "takes"]
// CHECK-NOT: rounding
pl.model(%x "x": !h, %state "state": !f) -> ["cast", "gives", "takes"] {
  %0 = pl.map cast %x : (!h) -> !f loc("first")
  %1 = pl.matmul %0, %0 : (!f, !f) -> !f loc("first")
  %cast = pl.map cast relaxed %1 : (!f) -> !h loc("first")
  %2 = pl.map cast relaxed %x : (!h) -> !f loc("second")
  %gives = pl.matmul %2, %2 : (!f, !f) -> !f loc("second")
  %3 = pl.map cast relaxed %x : (!h) -> !f loc("third")
  %4 = pl.map neg %state : (!f) -> !f loc("third")
  %5 = pl.matmul %3, %4 : (!f, !f) -> !f loc("third")
  %takes = pl.map cast relaxed %5 : (!f) -> !h loc("third")
  pl.yield %cast, %gives, %takes : !h, !f, !h
}
