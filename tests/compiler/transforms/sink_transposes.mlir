// RUN: pliant-opt --simplify %s | FileCheck %s --implicit-check-not=pl.transpose

!last = !pl.tensor<f32[n, h, w, 2]>
!first = !pl.tensor<f32[n, 2, h, w]>

// CHECK-LABEL: ["maps"]
pl.model(%x "x": !last, %y "y": !last) -> ["maps"] {
  %a = pl.transpose [0, 3, 1, 2] %x : (!last) -> !first
  %b = pl.transpose [0, 3, 1, 2] %y : (!last) -> !first
  // CHECK: pl.map mul %arg0, %arg1
  %0 = pl.map mul %a, %b : (!first, !first) -> !first
  // CHECK: pl.constant {{.*}} : !pl.tensor<f32[1, 1, 1, 2]>
  %c = pl.constant <f32 [1.0, 2.0]> : !pl.tensor<f32[1, 2, 1, 1]>
  %bias = pl.broadcast %c : (!pl.tensor<f32[1, 2, 1, 1]>) -> !first
  %1 = pl.map add %0, %bias : (!first, !first) -> !first
  %2 = pl.transpose [0, 2, 3, 1] %1 : (!first) -> !last
  pl.yield %2 : !last
}

!joined = !pl.tensor<f32[n, 4, h, w]>
!padded = !pl.tensor<f32[n, 4, "h + 1", w]>
!sliced = !pl.tensor<f32[n, 3, "h + 1", w]>

// CHECK-LABEL: ["index ops"]
pl.model(%x "x": !last) -> ["index ops"] {
  %a = pl.transpose [0, 3, 1, 2] %x : (!last) -> !first
  // CHECK: pl.concat 3 %arg0, %arg0
  %0 = pl.concat 1 %a, %a : (!first, !first) -> !joined
  %zero = pl.constant <f32 [0.0]> : !pl.tensor<f32[]>
  // CHECK: pl.pad low <0, 1, 0, 0>
  %1 = pl.pad low <0, 0, 1, 0> %0, %zero : (!joined, !pl.tensor<f32[]>) -> !padded
  // CHECK: pl.slice from <0, 0, 0, 1>
  %2 = pl.slice from <0, 1, 0, 0> by <1, 1, 1, 1> %1 : (!padded) -> !sliced
  %3 = pl.transpose [0, 2, 3, 1] %2 : (!sliced) -> !pl.tensor<f32[n, "h + 1", w, 3]>
  pl.yield %3 : !pl.tensor<f32[n, "h + 1", w, 3]>
}

// CHECK-LABEL: ["tokens"]
pl.model(%x "x": !last) -> ["tokens"] {
  %a = pl.transpose [0, 3, 1, 2] %x : (!last) -> !first
  // CHECK: pl.reshape %arg0
  %0 = pl.reshape %a : (!first) -> !pl.tensor<f32[n, 2, "h*w"]>
  %1 = pl.transpose [0, 2, 1] %0 : (!pl.tensor<f32[n, 2, "h*w"]>) -> !pl.tensor<f32[n, "h*w", 2]>
  pl.yield %1 : !pl.tensor<f32[n, "h*w", 2]>
}

// CHECK-LABEL: ["global pool"]
pl.model(%x "x": !last) -> ["global pool"] {
  %a = pl.transpose [0, 3, 1, 2] %x : (!last) -> !first
  // CHECK: pl.reduce sum [1, 2] %arg0
  %0 = pl.reduce sum [2, 3] %a : (!first) -> !pl.tensor<f32[n, 2, 1, 1]>
  pl.yield %0 : !pl.tensor<f32[n, 2, 1, 1]>
}

// CHECK-LABEL: ["nothing cancels"]
pl.model(%x "x": !last) -> ["nothing cancels"] {
  // CHECK-NEXT: pl.transpose
  %a = pl.transpose [0, 3, 1, 2] %x : (!last) -> !first
  // CHECK-NEXT: pl.map exp
  %0 = pl.map exp %a : (!first) -> !first
  pl.yield %0 : !first
}

// CHECK-LABEL: ["another order"]
pl.model(%x "x": !last, %y "y": !first) -> ["another order"] {
  // CHECK-NEXT: pl.transpose [0, 3, 1, 2]
  %a = pl.transpose [0, 3, 1, 2] %x : (!last) -> !first
  %0 = pl.map add %a, %y : (!first, !first) -> !first
  // CHECK: pl.transpose [0, 2, 3, 1]
  %1 = pl.transpose [0, 2, 3, 1] %0 : (!first) -> !last
  pl.yield %1 : !last
}
