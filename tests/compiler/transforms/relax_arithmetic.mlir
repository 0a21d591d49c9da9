// RUN: pliant-opt --relax-arithmetic %s | FileCheck %s --implicit-check-not=relaxed

!m = !pl.tensor<f32[n, n]>
!row = !pl.tensor<f32[n, 1]>
!mask = !pl.tensor<bool[n, n]>

// CHECK-LABEL: ["attention"]
pl.model(%x "x": !m, %zero "zero": !m) -> ["attention"] {
  %max = pl.reduce max [1] %x : (!m) -> !row
  %maxes = pl.broadcast %max : (!row) -> !m
  %shifted = pl.map sub %x, %maxes : (!m, !m) -> !m
  %exp = pl.map exp %shifted : (!m) -> !m
  %sum = pl.reduce sum [1] %exp : (!m) -> !row
  %sums = pl.broadcast %sum : (!row) -> !m
  // CHECK: pl.map div relaxed
  %weights = pl.map div %exp, %sums : (!m, !m) -> !m
  %is_number = pl.map eq %weights, %weights : (!m, !m) -> !mask
  %kept = pl.map select %is_number, %weights, %zero : (!mask, !m, !m) -> !m
  %y = pl.matmul %kept, %x : (!m, !m) -> !m
  pl.yield %y : !m
}

// CHECK-LABEL: ["attention too", "weights"]
pl.model(%x "x": !m) -> ["attention too", "weights"] {
  %max = pl.reduce max [1] %x : (!m) -> !row
  %maxes = pl.broadcast %max : (!row) -> !m
  %shifted = pl.map sub %x, %maxes : (!m, !m) -> !m
  %exp = pl.map exp %shifted : (!m) -> !m
  %sum = pl.reduce sum [1] %exp : (!m) -> !row
  %sums = pl.broadcast %sum : (!row) -> !m
  %weights = pl.map div %exp, %sums : (!m, !m) -> !m
  %y = pl.matmul %weights, %x : (!m, !m) -> !m
  pl.yield %y, %weights : !m, !m
}

// The maximum is of another axis, so a sum may be anything from 0 up.
// CHECK-LABEL: ["no softmax"]
pl.model(%x "x": !m) -> ["no softmax"] {
  %max = pl.reduce max [0] %x : (!m) -> !pl.tensor<f32[1, n]>
  %maxes = pl.broadcast %max : (!pl.tensor<f32[1, n]>) -> !m
  %shifted = pl.map sub %x, %maxes : (!m, !m) -> !m
  %exp = pl.map exp %shifted : (!m) -> !m
  %sum = pl.reduce sum [1] %exp : (!m) -> !row
  %sums = pl.broadcast %sum : (!row) -> !m
  %weights = pl.map div %exp, %sums : (!m, !m) -> !m
  %y = pl.matmul %weights, %x : (!m, !m) -> !m
  pl.yield %y : !m
}

// CHECK-LABEL: ["dot", "greatest"]
pl.model(%x "x": !m, %y "y": !m) -> ["dot", "greatest"] {
  // CHECK: pl.map mul relaxed %arg0, %arg1
  %terms = pl.map mul %x, %y : (!m, !m) -> !m
  %dot = pl.reduce sum [1] %terms : (!m) -> !row
  %squares = pl.map mul %x, %x : (!m, !m) -> !m
  %greatest = pl.reduce max [1] %squares : (!m) -> !row
  pl.yield %dot, %greatest : !row, !row
}
