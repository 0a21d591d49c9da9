// RUN: pliant-opt --widen-halves --simplify %s | FileCheck %s

!h = !pl.tensor<f16[n, n]>
!f = !pl.tensor<f32[n, n]>
!i = !pl.tensor<i64[n, n]>

// CHECK-LABEL: ["table stays narrow"]
pl.model(%table "table": !h, %ids "ids": !i) -> ["table stays narrow"] {
  // CHECK-NEXT: %[[ROWS:.*]] = pl.gather [-1, 1] %arg0, %arg1
  %rows = pl.gather [-1, 1] %table, %ids : (!h, !i) -> !h
  // CHECK-NEXT: %[[WIDE:.*]] = pl.map cast %[[ROWS]]
  // CHECK-NEXT: %[[SQUARE:.*]] = pl.map mul %[[WIDE]], %[[WIDE]]
  %square = pl.map mul %rows, %rows : (!h, !h) -> !h
  // CHECK-NEXT: %[[ROOT:.*]] = pl.map sqrt %[[SQUARE]]
  %root = pl.map sqrt %square : (!h) -> !h
  // CHECK-NEXT: %[[NARROW:.*]] = pl.map cast %[[ROOT]]
  // CHECK-NEXT: pl.yield %[[NARROW]]
  pl.yield %root : !h
}

// CHECK-LABEL: ["cast back", "arithmetic"]
pl.model(%x "x": !f) -> ["cast back", "arithmetic"] {
  // CHECK-NEXT: %[[HALF:.*]] = pl.map cast %arg0
  %half = pl.map cast %x : (!f) -> !h
  // CHECK-NEXT: %[[BACK:.*]] = pl.map cast %[[HALF]]
  %back = pl.map cast %half : (!h) -> !f
  // CHECK-NEXT: %[[ROOT:.*]] = pl.map sqrt %arg0
  %root = pl.map sqrt %half : (!h) -> !h
  %wide = pl.map cast %root : (!h) -> !f
  // CHECK-NEXT: pl.yield %[[BACK]], %[[ROOT]]
  pl.yield %back, %wide : !f, !f
}

// CHECK-LABEL: ["product"]
pl.model(%x "x": !f) -> ["product"] {
  %half = pl.map cast relaxed %x : (!f) -> !h
  %operand = pl.map cast relaxed %half : (!h) -> !f
  // CHECK-NEXT: pl.matmul %arg0, %arg0
  %product = pl.matmul %operand, %operand : (!f, !f) -> !f
  pl.yield %product : !f
}
