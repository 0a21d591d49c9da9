// RUN: pliant-opt --hoist-slices %s | FileCheck %s

!x = !pl.tensor<f32[b, s, 8]>
!flat = !pl.tensor<f32["b*s", 8]>
!row = !pl.tensor<f32[b, s, 1]>
!one = !pl.tensor<f32[b, 1, 8]>
!w = !pl.tensor<f32[8, 8]>

// CHECK-LABEL: ["last position"]
pl.model(%x "x": !x, %w "w": !w) -> ["last position"] {
  pl.check <"s >= 1"> else "is empty" <>
  // CHECK: pl.slice from <0, 0, "s - 1", 0, 0>
  // CHECK: pl.matmul {{.*}} -> !pl.tensor<f32[b, 8]>
  // CHECK: pl.reduce sum [2] {{.*}} -> !pl.tensor<f32[b, 1, 1]>
  // CHECK: %[[Y:.*]] = pl.map div {{.*}} -> !pl.tensor<f32[b, 1, 8]>
  // CHECK-NEXT: pl.yield %[[Y]]
  %flat = pl.reshape %x : (!x) -> !flat
  %product = pl.matmul %flat, %w : (!flat, !w) -> !flat
  %rows = pl.reshape %product : (!flat) -> !x
  %sum = pl.reduce sum [2] %rows : (!x) -> !row
  %sums = pl.broadcast %sum : (!row) -> !x
  %y = pl.map div %rows, %sums : (!x, !x) -> !x
  %last = pl.slice from <0, "s - 1", 0> by <1, 1, 1> %y : (!x) -> !one
  pl.yield %last : !one
}

// CHECK-LABEL: ["only the queries"]
pl.model(%q "q": !x, %k "k": !pl.tensor<f32[b, 8, s]>, %v "v": !x) -> ["only the queries"] {
  pl.check <"s >= 1"> else "is empty" <>
  // CHECK: %[[SCORES:.*]] = pl.matmul %{{.*}}, %arg1 {{.*}} -> !pl.tensor<f32[b, 1, s]>
  // CHECK-NEXT: pl.matmul %[[SCORES]], %arg2 {{.*}} -> !pl.tensor<f32[b, 1, 8]>
  %scores = pl.matmul %q, %k : (!x, !pl.tensor<f32[b, 8, s]>) -> !pl.tensor<f32[b, s, s]>
  %y = pl.matmul %scores, %v : (!pl.tensor<f32[b, s, s]>, !x) -> !x
  %first = pl.slice from <0, 0, 0> by <1, 1, 1> %y : (!x) -> !one
  pl.yield %first : !one
}

// CHECK-LABEL: ["first", "and all"]
pl.model(%x "x": !flat, %w "w": !w) -> ["first", "and all"] {
  pl.check <"s >= 1"> else "is empty" <>
  // CHECK: pl.matmul %arg0
  // CHECK-NOT: pl.matmul
  %product = pl.matmul %x, %w : (!flat, !w) -> !flat
  %rows = pl.reshape %product : (!flat) -> !x
  %first = pl.slice from <0, 0, 0> by <1, 1, 1> %rows : (!x) -> !one
  pl.yield %first, %rows : !one, !x
}

// CHECK-LABEL: ["rows that mix"]
pl.model(%x "x": !flat, %w "w": !w) -> ["rows that mix"] {
  pl.check <"s >= 1"> else "is empty" <>
  // CHECK: pl.matmul %arg0
  // CHECK: pl.scan
  // CHECK-NEXT: pl.slice
  %product = pl.matmul %x, %w : (!flat, !w) -> !flat
  %rows = pl.reshape %product : (!flat) -> !x
  %sums = pl.scan sum 1 %rows : (!x) -> !x
  %last = pl.slice from <0, "s - 1", 0> by <1, 1, 1> %sums : (!x) -> !one
  pl.yield %last : !one
}
