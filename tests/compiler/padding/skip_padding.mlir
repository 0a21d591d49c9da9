// RUN: pliant-opt --skip-padding %s | pliant-opt | FileCheck %s

!x = !pl.tensor<f32[b, s, 8]>
!flat = !pl.tensor<f32["b*s", 8]>
!mask = !pl.tensor<f32[b, s]>
!column = !pl.tensor<f32[b, s, 1]>
!one = !pl.tensor<f32[b, 1, 8]>
!w = !pl.tensor<f32[8, 8]>

// CHECK-LABEL: ["masked sum"]
// CHECK: pl.bind <[[TOKENS:.*]]> up_to <"b*s">
// CHECK-NEXT: pl.if shortcut <"[[TOKENS]] < b*s">
// CHECK: pl.matmul %{{.*}}, %arg2 {{.*}} -> !pl.tensor<f32{{.}}[[TOKENS]], 8]>
// CHECK: pl.loop <{{.*}}> below <b>
// CHECK: pl.bind <{{.*}}, {{.*}}, [[LENGTH:.*]]> up_to <"b*s", s, s>
// CHECK: pl.reduce sum [1] {{.*}} : (!pl.tensor<f32[1, [[LENGTH]], 8]>)
// CHECK: } else {
// CHECK: pl.matmul %{{.*}}, %arg2 {{.*}} -> !pl.tensor<f32["b*s", 8]>
pl.model(%x "x": !x, %mask "mask": !mask, %w "w": !w) -> ["masked sum"] {
  %flat = pl.reshape %x : (!x) -> !flat
  %product = pl.matmul %flat, %w : (!flat, !w) -> !flat
  %rows = pl.reshape %product : (!flat) -> !x
  %column = pl.reshape %mask : (!mask) -> !column
  %weights = pl.broadcast %column : (!column) -> !x
  %kept = pl.map mul %rows, %weights : (!x, !x) -> !x
  %y = pl.reduce sum [1] %kept : (!x) -> !one
  pl.yield %y : !one
}

// The zeros at padding could be the greatest, so they are put back.
// CHECK-LABEL: ["masked maximum"]
// CHECK: pl.if shortcut
// CHECK-NOT: pl.loop
// CHECK: %[[PADDED:.*]] = pl.map select {{.*}} -> !pl.tensor<f32[b, s, 8]>
// CHECK-NEXT: pl.reduce max [1] %[[PADDED]]
// CHECK: } else {
pl.model(%x "x": !x, %mask "mask": !mask, %w "w": !w) -> ["masked maximum"] {
  %flat = pl.reshape %x : (!x) -> !flat
  %product = pl.matmul %flat, %w : (!flat, !w) -> !flat
  %rows = pl.reshape %product : (!flat) -> !x
  %column = pl.reshape %mask : (!mask) -> !column
  %weights = pl.broadcast %column : (!column) -> !x
  %kept = pl.map mul %rows, %weights : (!x, !x) -> !x
  %y = pl.reduce max [1] %kept : (!x) -> !one
  pl.yield %y : !one
}
