// Multi-output and horizontal fusion.
// RUN: pliant-opt --fuse-elementwise %s | FileCheck %s --implicit-check-not=pl.fusion

!x = !pl.tensor<f32[n, 4]>
!flat = !pl.tensor<f32["4*n"]>

// CHECK-LABEL: ["producer", "consumer"]
pl.model(%x "x": !x) -> ["producer", "consumer"] {
  // CHECK: :2 = pl.fusion loop(%arg0)
  // CHECK: pl.map exp
  // CHECK-NOT: pl.map exp
  %0 = pl.map exp %x : (!x) -> !x
  %1 = pl.reshape %0 : (!x) -> !flat
  %2 = pl.map neg %1 : (!flat) -> !flat
  pl.yield %0, %2 : !x, !flat
}

// CHECK-LABEL: ["left", "right", "unrelated"]
pl.model(%x "x": !x, %y "y": !x) -> ["left", "right", "unrelated"] {
  // CHECK: :2 = pl.fusion loop(%arg0)
  %0 = pl.map sin %x : (!x) -> !x
  %1 = pl.map cos %x : (!x) -> !x
  // CHECK: pl.fusion loop(%arg1)
  %2 = pl.map tan %y : (!x) -> !x
  pl.yield %0, %1, %2 : !x, !x, !x
}

// What stands between the two and needs the first moves after them.
// CHECK-LABEL: ["between", "second"]
pl.model(%x "x": !x) -> ["between", "second"] {
  // CHECK: %[[BOTH:.*]]:2 = pl.fusion loop(%arg0)
  %0 = pl.map exp %x : (!x) -> !x
  // CHECK: pl.fusion scan(%[[BOTH]]#0)
  %1 = pl.scan sum 0 %0 : (!x) -> !x
  %2 = pl.map neg %0 : (!x) -> !x
  pl.yield %1, %2 : !x, !x
}

// CHECK-LABEL: ["cycle"]
pl.model(%x "x": !x) -> ["cycle"] {
  // CHECK: %[[EXP:.*]] = pl.fusion loop(%arg0)
  %0 = pl.map exp %x : (!x) -> !x
  // CHECK: %[[SCAN:.*]] = pl.fusion scan(%[[EXP]])
  %1 = pl.scan sum 0 %0 : (!x) -> !x
  // CHECK: pl.fusion loop(%[[EXP]], %[[SCAN]])
  %2 = pl.map add %0, %1 : (!x, !x) -> !x
  pl.yield %2 : !x
}
