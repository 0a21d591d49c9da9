// RUN: pliant-opt --lower-precision='precision=bf16' %s | FileCheck %s --check-prefixes=CHECK,SAME --implicit-check-not=bf16
// RUN: pliant-opt --lower-precision='multiplies-bf16=true' %s | FileCheck %s --check-prefixes=CHECK,DEFAULT
// RUN: pliant-opt --lower-precision='precision=bf16 multiplies-bf16=true' %s | FileCheck %s --check-prefixes=CHECK,BF16
// RUN: pliant-opt --lower-precision='precision=int8' --pack-weights %s | FileCheck %s --check-prefixes=CHECK,INT8

!x = !pl.tensor<f32[n, 2]>
!w = !pl.tensor<f32[2, 2]>

// The first column's weights lie halfway between two bf16 numbers.
// CHECK-LABEL: ["weights"]
// SAME: pl.matmul %arg0
// DEFAULT: pl.matmul %arg0
// BF16-NEXT: %[[W:.*]] = pl.constant <bf16 [2.56{{0*}}e+02, 0.0{{0*}}e+00, -2.6{{0*}}e+02, 0.0{{0*}}e+00]>
// BF16-NEXT: pl.matmul in bf16 %arg0, %[[W]]
// INT8: %[[W:.*]] = pl.constant packed <u8 [254, 128, 1, 128]>
// INT8-NEXT: pl.matmul in int8 packed %arg0, %[[W]], {{.*}} zero_point = 128
pl.model(%x "x": !x) -> ["weights"] {
  %w = pl.constant <f32 [257.0, 0.0, -259.0, 0.0]> : !w
  %0 = pl.matmul %x, %w : (!x, !w) -> !x
  pl.yield %0 : !x
}

// CHECK-LABEL: ["infinite", "shallow"]
// INT8-NOT: in int8
pl.model(%x "x": !x, %line "line": !pl.tensor<f32["n + 1"]>) -> ["infinite", "shallow"] {
  %infinite = pl.constant <f32 [1.0, 0x7FF0000000000000, 2.0, 3.0]> : !w
  %0 = pl.matmul %x, %infinite : (!x, !w) -> !x
  %w = pl.constant <f32 [1.0, 2.0, 3.0, 4.0]> : !w
  %windows = pl.window 0 stride 1 dilation 1 %line : (!pl.tensor<f32["n + 1"]>) -> !x
  %1 = pl.matmul %windows, %w : (!x, !w) -> !x
  pl.yield %0, %1 : !x, !x
}

// A value is stored narrow if only matmuls that may round it read it.
// CHECK-LABEL: ["narrow", "product", "wide"]
// DEFAULT: %[[EXP:.*]] = pl.map exp
// DEFAULT-NEXT: %[[NARROW:.*]] = pl.map cast relaxed %[[EXP]] {{.*}} -> !pl.tensor<bf16[n, 1]>
// DEFAULT-NEXT: %[[FILL:.*]] = pl.constant <bf16
// DEFAULT-NEXT: pl.pad low <0, 1> %[[NARROW]], %[[FILL]]
// DEFAULT-NOT: relaxed
// BF16: pl.matmul in int8 {{.*}} : (!pl.tensor<bf16[n, 2]>, !pl.tensor<f32[2, 2]>)
// BF16: pl.matmul in bf16 {{.*}} : (!pl.tensor<f32[n, 2]>, !pl.tensor<f32[2, 2]>)
// INT8-COUNT-2: pl.matmul in int8 packed
pl.model(%x "x": !pl.tensor<f32[n, 1]>) -> ["narrow", "product", "wide"] {
  %b = pl.constant <i8 [1, 2, 3, 4]> : !pl.tensor<i8[2, 2]>
  %w = pl.map cast %b : (!pl.tensor<i8[2, 2]>) -> !w
  %exp = pl.map exp %x : (!pl.tensor<f32[n, 1]>) -> !pl.tensor<f32[n, 1]>
  %zero = pl.constant <f32 [0.0]> : !pl.tensor<f32[]>
  %padded = pl.pad low <0, 1> %exp, %zero : (!pl.tensor<f32[n, 1]>, !pl.tensor<f32[]>) -> !x
  %0 = pl.matmul in int8 %padded, %w : (!x, !w) -> !x
  %tanh = pl.map tanh %0 : (!x) -> !x
  %1 = pl.matmul %tanh, %w : (!x, !w) -> !x
  pl.yield %0, %1, %tanh : !x, !x, !x
}
