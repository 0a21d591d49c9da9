// RUN: pliant-opt --simplify-algebra %s | FileCheck %s

!one = !pl.tensor<f32[1, 1]>
!row = !pl.tensor<f32[n, 1]>
!m = !pl.tensor<f32[n, n]>

// CHECK-LABEL: ["both sides"]
pl.model(%q "q": !m, %k "k": !m) -> ["both sides"] {
  %c = pl.constant <f32 [0.5]> : !one
  %half = pl.broadcast %c : (!one) -> !m
  %sq = pl.map mul %q, %half : (!m, !m) -> !m
  %sk = pl.map mul %half, %k : (!m, !m) -> !m
  // CHECK-NEXT: %[[T:.*]] = pl.transpose [1, 0] %arg1
  %t = pl.transpose [1, 0] %sk : (!m) -> !m
  // CHECK-NEXT: %[[P:.*]] = pl.matmul %arg0, %[[T]]
  // CHECK-NEXT: pl.constant <f32 [2.5{{0*}}e-01]>
  // CHECK-NEXT: %[[SCALE:.*]] = pl.broadcast
  // CHECK-NEXT: pl.map mul %[[P]], %[[SCALE]]
  %p = pl.matmul %sq, %t : (!m, !m) -> !m
  %max = pl.reduce max [1] %p : (!m) -> !row
  %maxes = pl.broadcast %max : (!row) -> !m
  %shifted = pl.map sub %p, %maxes : (!m, !m) -> !m
  pl.yield %shifted : !m
}

// CHECK-LABEL: ["division"]
pl.model(%q "q": !m) -> ["division"] {
  %c = pl.constant <f32 [3.0]> : !one
  %three = pl.broadcast %c : (!one) -> !m
  %s = pl.map div %q, %three : (!m, !m) -> !m
  // CHECK: %[[INVERSE:.*]] = pl.map div %{{.*}}, %arg0
  %inverse = pl.map div %three, %q : (!m, !m) -> !m
  // CHECK-NEXT: %[[P:.*]] = pl.matmul %arg0, %[[INVERSE]]
  // CHECK: pl.map div %[[P]]
  %p = pl.matmul %s, %inverse : (!m, !m) -> !m
  %max = pl.reduce max [1] %p : (!m) -> !row
  %maxes = pl.broadcast %max : (!row) -> !m
  %shifted = pl.map sub %p, %maxes : (!m, !m) -> !m
  pl.yield %shifted : !m
}

// CHECK-LABEL: ["kept", "shared"]
pl.model(%q "q": !m) -> ["kept", "shared"] {
  %c = pl.constant <f32 [1.0e-30]> : !one
  %d = pl.constant <f32 [2.0]> : !one
  %tiny = pl.broadcast %c : (!one) -> !m
  %two = pl.broadcast %d : (!one) -> !m
  // CHECK: %[[EXTREME:.*]] = pl.map mul
  %extreme = pl.map mul %q, %tiny : (!m, !m) -> !m
  // CHECK-NEXT: %[[SHARED:.*]] = pl.map mul
  %shared = pl.map mul %q, %two : (!m, !m) -> !m
  // CHECK-NEXT: pl.matmul %[[EXTREME]], %[[SHARED]]
  // CHECK-NEXT: pl.reduce
  %p = pl.matmul %extreme, %shared : (!m, !m) -> !m
  %max = pl.reduce max [1] %p : (!m) -> !row
  %maxes = pl.broadcast %max : (!row) -> !m
  %shifted = pl.map sub %p, %maxes : (!m, !m) -> !m
  pl.yield %shifted, %shared : !m, !m
}

// CHECK-LABEL: ["no scores"]
pl.model(%q "q": !m) -> ["no scores"] {
  %c = pl.constant <f32 [3.0]> : !one
  %three = pl.broadcast %c : (!one) -> !m
  // CHECK: %[[QUOTIENT:.*]] = pl.map div %arg0
  %s = pl.map div %q, %three : (!m, !m) -> !m
  // CHECK-NEXT: pl.matmul %[[QUOTIENT]], %arg0
  %p = pl.matmul %s, %q : (!m, !m) -> !m
  pl.yield %p : !m
}
