// RUN: pliant-opt --simplify %s | FileCheck %s --implicit-check-not="pl.map mul"

!x = !pl.tensor<f32[n, 2]>
!t = !pl.tensor<f32[2, n]>
!w = !pl.tensor<f32[2, 2]>
!row = !pl.tensor<f32[1, 2]>

// CHECK-LABEL: ["through a bias and a transpose"]
pl.model(%x "x": !x) -> ["through a bias and a transpose"] {
  // CHECK: pl.constant <f32 [2.{{0*}}e+00, 6.{{0*}}e+00, 6.{{0*}}e+00, 1.2{{0*}}e+01]>
  %w = pl.constant <f32 [1.0, 2.0, 3.0, 4.0]> : !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  // CHECK: pl.constant <f32 [1.{{0*}}e+01, 2.1{{0*}}e+01]>
  %b = pl.constant <f32 [5.0, 7.0]> : !row
  %bias = pl.broadcast %b : (!row) -> !x
  %1 = pl.map add %0, %bias : (!x, !x) -> !x
  %2 = pl.transpose [1, 0] %1 : (!x) -> !t
  %s = pl.constant <f32 [2.0, 3.0]> : !pl.tensor<f32[2, 1]>
  %scale = pl.broadcast %s : (!pl.tensor<f32[2, 1]>) -> !t
  %3 = pl.map mul %2, %scale : (!t, !t) -> !t
  pl.yield %3 : !t
}

// CHECK-LABEL: ["scaled", "plain"]
pl.model(%x "x": !x) -> ["scaled", "plain"] {
  %w = pl.constant <f32 [1.0, 2.0, 3.0, 4.0]> : !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  %s = pl.constant <f32 [2.0, 3.0]> : !row
  %scale = pl.broadcast %s : (!row) -> !x
  // CHECK: pl.map mul
  %1 = pl.map mul %0, %scale : (!x, !x) -> !x
  pl.yield %1, %0 : !x, !x
}

// CHECK-LABEL: ["infinite"]
pl.model(%x "x": !x) -> ["infinite"] {
  %w = pl.constant <f32 [1.0, 2.0, 3.0, 4.0]> : !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  %a = pl.constant <f32 [2.0, 3.0]> : !row
  %b = pl.constant <f32 [1.0, 0.0]> : !row
  %s = pl.map div %a, %b : (!row, !row) -> !row
  %scale = pl.broadcast %s : (!row) -> !x
  // CHECK: pl.map mul
  %1 = pl.map mul %0, %scale : (!x, !x) -> !x
  pl.yield %1 : !x
}
