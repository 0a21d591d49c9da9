// What joins its consumer, and what goes to memory.
// RUN: pliant-opt --fuse-elementwise %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, m]>
!t = !pl.tensor<f32[m, n]>
!row = !pl.tensor<f32[n, 1]>

// CHECK-LABEL: ["chain"]
pl.model(%x "x": !x) -> ["chain"] {
  // CHECK: pl.fusion reduce(%arg0)
  // CHECK: pl.map exp
  %0 = pl.map exp %x : (!x) -> !x
  // CHECK-NEXT: pl.map mul
  %1 = pl.map mul %0, %0 : (!x, !x) -> !x
  // CHECK-NEXT: pl.transpose
  %2 = pl.transpose [1, 0] %1 : (!x) -> !t
  // CHECK-NEXT: pl.reduce
  %3 = pl.reduce sum [1] %2 : (!t) -> !pl.tensor<f32[m, 1]>
  pl.yield %3 : !pl.tensor<f32[m, 1]>
}

// Inlined, each exp would be computed m times.
// CHECK-LABEL: ["broadcast"]
pl.model(%x "x": !x, %r "r": !row) -> ["broadcast"] {
  // CHECK: %[[EXP:.*]] = pl.fusion loop(%arg1)
  %0 = pl.map exp %r : (!row) -> !row
  // CHECK: pl.fusion loop(%arg0, %[[EXP]])
  %1 = pl.broadcast %0 : (!row) -> !x
  %2 = pl.map add %x, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}

// CHECK-LABEL: ["constants"]
pl.model(%x "x": !pl.tensor<f32[2]>) -> ["constants"] {
  // CHECK-NEXT: %[[TABLE:.*]] = pl.constant <f32 [1.0
  %table = pl.constant <f32 [1.0, 2.0]> : !pl.tensor<f32[2]>
  // CHECK-NEXT: pl.fusion loop(%arg0, %[[TABLE]])
  // CHECK: pl.constant <f32 [3.0
  %scalar = pl.constant <f32 [3.0]> : !pl.tensor<f32[1]>
  %scalars = pl.broadcast %scalar : (!pl.tensor<f32[1]>) -> !pl.tensor<f32[2]>
  %0 = pl.map add %x, %table : (!pl.tensor<f32[2]>, !pl.tensor<f32[2]>) -> !pl.tensor<f32[2]>
  %1 = pl.map mul %0, %scalars : (!pl.tensor<f32[2]>, !pl.tensor<f32[2]>) -> !pl.tensor<f32[2]>
  pl.yield %1 : !pl.tensor<f32[2]>
}

// CHECK-LABEL: ["renamed", "copied"]
pl.model(%x "x": !x) -> ["renamed", "copied"] {
  // CHECK-NEXT: pl.reshape %arg0
  %0 = pl.reshape %x : (!x) -> !pl.tensor<f32["n*m"]>
  // CHECK-NEXT: pl.fusion loop(%arg0)
  // CHECK: pl.transpose
  %1 = pl.transpose [1, 0] %x : (!x) -> !t
  pl.yield %0, %1 : !pl.tensor<f32["n*m"]>, !t
}

// A matmul reads memory, through views that leave it one stride for each axis.
// CHECK-LABEL: ["strided", "copied", "computed"]
pl.model(%x "x": !x, %y "y": !t, %w "w": !pl.tensor<f32[n, 4]>) -> ["strided", "copied", "computed"] {
  // CHECK: pl.fusion matmul(%arg0, %arg2)
  // CHECK: pl.transpose
  %t = pl.transpose [1, 0] %x : (!x) -> !t
  %0 = pl.matmul %t, %w : (!t, !pl.tensor<f32[n, 4]>) -> !pl.tensor<f32[m, 4]>
  // CHECK: %[[COPY:.*]] = pl.fusion loop(%arg1)
  %u = pl.transpose [1, 0] %y : (!t) -> !x
  %r = pl.reshape %u : (!x) -> !t
  // CHECK: pl.fusion matmul(%[[COPY]], %arg2)
  %1 = pl.matmul %r, %w : (!t, !pl.tensor<f32[n, 4]>) -> !pl.tensor<f32[m, 4]>
  // CHECK: %[[NEG:.*]] = pl.fusion loop(%arg2)
  %neg = pl.map neg %w : (!pl.tensor<f32[n, 4]>) -> !pl.tensor<f32[n, 4]>
  // CHECK: pl.fusion matmul(%arg1, %[[NEG]])
  %2 = pl.matmul %y, %neg : (!t, !pl.tensor<f32[n, 4]>) -> !pl.tensor<f32[m, 4]>
  pl.yield %0, %1, %2 : !pl.tensor<f32[m, 4]>, !pl.tensor<f32[m, 4]>, !pl.tensor<f32[m, 4]>
}
