// RUN: pliant-opt --simplify-algebra %s | FileCheck %s

!x = !pl.tensor<f32[a, 1, b]>
!t = !pl.tensor<f32[b, a, 1]>

// CHECK-LABEL: ["identities"]
pl.model(%x "x": !x, %e "e": !pl.tensor<f32[0, 1, b]>, %f "f": !pl.tensor<f32[]>) -> ["identities"] {
  %0 = pl.reshape %x : (!x) -> !x
  %1 = pl.transpose [0, 1, 2] %0 : (!x) -> !x
  %2 = pl.broadcast %1 : (!x) -> !x
  %3 = pl.slice from <0, 0, 0> by <1, -1, 1> %2 : (!x) -> !x
  %4 = pl.pad low <0, 0, 0> %3, %f : (!x, !pl.tensor<f32[]>) -> !x
  %5 = pl.concat 0 %e, %4 : (!pl.tensor<f32[0, 1, b]>, !x) -> !x
  %6 = pl.reduce max [1] %5 : (!x) -> !x
  %7 = pl.transpose [2, 0, 1] %6 : (!x) -> !t
  %8 = pl.transpose [1, 2, 0] %7 : (!t) -> !x
  // CHECK-NEXT: pl.yield %arg0
  pl.yield %8 : !x
}

// CHECK-LABEL: ["same dims are no identity"]
pl.model(%x "x": !pl.tensor<f32[n, n]>, %f "f": !pl.tensor<f32[]>) -> ["same dims are no identity"] {
  // CHECK-NEXT: pl.transpose
  %0 = pl.transpose [1, 0] %x : (!pl.tensor<f32[n, n]>) -> !pl.tensor<f32[n, n]>
  // CHECK-NEXT: pl.slice
  %1 = pl.slice from <0, 0> by <1, 0> %0 : (!pl.tensor<f32[n, n]>) -> !pl.tensor<f32[n, n]>
  // CHECK-NEXT: pl.pad
  %2 = pl.pad low <1, 0> %1, %f : (!pl.tensor<f32[n, n]>, !pl.tensor<f32[]>) -> !pl.tensor<f32[n, n]>
  pl.yield %2 : !pl.tensor<f32[n, n]>
}

// CHECK-LABEL: ["one reshape"]
pl.model(%x "x": !x) -> ["one reshape"] {
  %0 = pl.transpose [1, 0, 2] %x : (!x) -> !pl.tensor<f32[1, a, b]>
  // CHECK-NEXT: pl.reshape %arg0 {{.*}} -> !pl.tensor<f32["a*b"]>
  // CHECK-NEXT: pl.yield
  %1 = pl.reshape %0 : (!pl.tensor<f32[1, a, b]>) -> !pl.tensor<f32["a*b"]>
  pl.yield %1 : !pl.tensor<f32["a*b"]>
}

// CHECK-LABEL: ["one broadcast"]
pl.model(%x "x": !x) -> ["one broadcast"] {
  %0 = pl.broadcast %x : (!x) -> !pl.tensor<f32[a, b, b]>
  // CHECK-NEXT: %[[R:.*]] = pl.reshape %arg0 {{.*}} -> !pl.tensor<f32[a, 1, 1, b]>
  %1 = pl.reshape %0 : (!pl.tensor<f32[a, b, b]>) -> !pl.tensor<f32[a, 1, b, b]>
  // CHECK-NEXT: pl.broadcast %[[R]] {{.*}} -> !pl.tensor<f32[a, 12, b, b]>
  // CHECK-NEXT: pl.yield
  %2 = pl.broadcast %1 : (!pl.tensor<f32[a, 1, b, b]>) -> !pl.tensor<f32[a, 12, b, b]>
  pl.yield %2 : !pl.tensor<f32[a, 12, b, b]>
}

// CHECK-LABEL: ["swapped factors"]
pl.model(%x "x": !pl.tensor<f32[a, 1]>, %y "y": !x) -> ["swapped factors"] {
  // CHECK-NEXT: pl.broadcast
  %0 = pl.broadcast %x : (!pl.tensor<f32[a, 1]>) -> !pl.tensor<f32[a, b]>
  // CHECK-NEXT: pl.reshape
  %1 = pl.reshape %0 : (!pl.tensor<f32[a, b]>) -> !t
  pl.yield %1 : !t
}
