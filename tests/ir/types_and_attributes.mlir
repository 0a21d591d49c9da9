// RUN: pliant-opt %s > %t && FileCheck %s < %t
// RUN: pliant-opt %t | diff %t -

pl.model() -> [] {
  // CHECK: pl.iota 0 : !pl.tensor<i64[0, 9223372036854775807, "min(seq, 512)"]>
  %a = pl.iota 0 : !pl.tensor<i64[0, 9223372036854775807, "min(seq, 512)"]>
  // Names that are words of MLIR stay bare.
  // CHECK: !pl.tensor<i64[i32, f32, true, loc, x1]>
  %b = pl.iota 0 : !pl.tensor<i64[i32, f32, true, loc, x1]>
  // A name that reads as an expression or a number is still one symbol.
  // CHECK: !pl.tensor<i64["`past + seq`", "`7`", "`a\22>]`", "`\C3\A9`", "`a.b`"]>
  %c = pl.iota 0 : !pl.tensor<i64["`past + seq`", "`7`", "`a\">]`", "`é`", "`a.b`"]>
  // CHECK: pl.dim <-9223372036854775808>
  %d = pl.dim <-9223372036854775808> : !pl.tensor<i64[]>

  // CHECK: <bool [0, 1, 1]>
  %0 = pl.constant <bool [0, 1, 7]> : !pl.tensor<bool[3]>
  // CHECK: <i8 [-128, 127]>
  %1 = pl.constant <i8 [-128, 127]> : !pl.tensor<i8[2]>
  // CHECK: <u8 [255]>
  %2 = pl.constant <u8 [255]> : !pl.tensor<u8[]>
  // CHECK: <i16 [-32768]>
  %3 = pl.constant <i16 [-32768]> : !pl.tensor<i16[]>
  // CHECK: <u16 [65535]>
  %4 = pl.constant <u16 [65535]> : !pl.tensor<u16[]>
  // CHECK: <i32 []>
  %5 = pl.constant <i32 []> : !pl.tensor<i32[2, 0]>
  // CHECK: <u32 [4294967295]>
  %6 = pl.constant <u32 [4294967295]> : !pl.tensor<u32[]>
  // CHECK: <i64 [-9223372036854775808, 9223372036854775807]>
  %7 = pl.constant <i64 [-9223372036854775808, 9223372036854775807]> : !pl.tensor<i64[2]>
  // A u64 past INT64_MAX is written as the i64 with the same bits.
  // CHECK: <u64 [-1]>
  %8 = pl.constant <u64 "FFFFFFFFFFFFFFFF"> : !pl.tensor<u64[]>

  // Infinities and NaN are written as the bits of a double.
  // CHECK: <f32 [0x7FF0000000000000, 0xFFF0000000000000, 0x7FF8000000000000, -0.000000e+00]>
  %9 = pl.constant <f32 "0000807F000080FF0000C07F00000080"> : !pl.tensor<f32[4]>
  // CHECK: <f32 [1.4012984643248171E-45, -3.4028234663852886E+38]>
  %10 = pl.constant <f32 "01000000FFFF7FFF"> : !pl.tensor<f32[2]>
  // CHECK: <f16 [6.550400e+04, 0x7FF0000000000000]>
  %11 = pl.constant <f16 [65519.0, 65520.0]> : !pl.tensor<f16[2]>
  // CHECK: <bf16 [3.140625{{0*(e.00)?}}]>
  %12 = pl.constant <bf16 [3.14159]> : !pl.tensor<bf16[]>
  // CHECK: <f64 [1.000000e-01, 1.7976931348623157E+308]>
  %13 = pl.constant <f64 [0.1, 1.7976931348623157e308]> : !pl.tensor<f64[2]>

  // CHECK: <u8 "000102030405060708090A0B0C0D0E0FFF">
  %14 = pl.constant <u8 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 255]> : !pl.tensor<u8[17]>
  pl.yield
}
