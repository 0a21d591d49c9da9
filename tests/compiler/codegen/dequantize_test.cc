// Quantised integers on their way to floats: pl.nibbles, and the map `dequantize`.
#include <cstdint>
#include <random>
#include <string>

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "tests/compiler/codegen/compiled_model.h"

namespace pliant {
namespace {

using ir::DType;
using reference::Array;

// Every bit is random, the high half of a 4-bit integer's byte too.
Array RandomBits(DType dtype, int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::string bytes(count * ir::ByteSize(dtype), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return {dtype, {count}, bytes};
}

TEST_P(KernelTest, DequantizeSubtractsExactly) {
  CompileOptions options = Options();
  options.versions = false;
  for (DType dtype : {DType::kI4, DType::kU4, DType::kI8, DType::kU16, DType::kI32, DType::kU64}) {
    SCOPED_TRACE(ir::stringifyDType(dtype).str());
    CompiledModel model(absl::Substitute(R"(!q = $0[n]
    pl.model(%x "x": !q, %z "z": !q, %f "f": f32[n], %i "i": i32[n]) -> ["real", "whole"] {
      %real = pl.map dequantize %x, %z, %f : (!q, !q, f32[n]) -> f32[n]
      %whole = pl.map dequantize %x, %z, %i : (!q, !q, i32[n]) -> i32[n]
      pl.yield %real, %whole : f32[n], i32[n]
    })",
                                         ir::stringifyDType(dtype).str()),
                        options);
    for (int64_t n : Sizes(101)) {
      model.ExpectAgrees({RandomBits(dtype, n, 1), RandomBits(dtype, n, 2),
                          RandomArray(DType::kF32, {n}, 3), RandomBits(DType::kI32, n, 4)});
    }
  }
}

TEST_P(KernelTest, ARowOfNibblesMayStartInTheMiddleOfAByte) {
  CompiledModel model(R"(pl.model(%x "x": u8[n]) -> ["rows", "columns"] {
    %halves = pl.nibbles %x : (u8[n]) -> i4[2, n]
    %rows = pl.map cast %halves : (i4[2, n]) -> f32[2, n]
    %pairs = pl.nibbles %x : (u8[n]) -> u4[n, 2]
    %columns = pl.transpose [1, 0] %pairs : (u4[n, 2]) -> u4[2, n]
    pl.yield %rows, %columns : f32[2, n], u4[2, n]
  })",
                      Options());
  for (int64_t n : Sizes(101)) model.ExpectAgrees({RandomBits(DType::kU8, n, 1)});
}

}  // namespace
}  // namespace pliant
