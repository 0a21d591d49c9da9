// What one element comes to: maps, casts and approximations, at the values that go wrong.
#include <bit>
#include <cfloat>
#include <cmath>
#include <limits>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

using reference::Array;
using enum ir::MapKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Array Floats(ir::DType dtype, const std::vector<double>& values) {
  Array array(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < array.size(); ++i) array.SetFloat(i, values[i]);
  return array;
}

// The last three lie just past a tie of f16 or bf16, and exactly on it once rounded to f32.
Array EdgeFloats(ir::DType dtype) {
  std::vector<double> values = {NAN};
  for (double size : {0.0,
                      5e-324,
                      1e-45,
                      1e-39,
                      6e-8,
                      0.5,
                      1.0,
                      1.5,
                      2.5,
                      3.0,
                      88.5,
                      127.9,
                      128.0,
                      256.0,
                      65504.0,
                      65536.0,
                      0x1p31,
                      0x1p32,
                      0x1p63,
                      0x1p64,
                      double{FLT_MAX},
                      DBL_MAX,
                      kInfinity,
                      1 + 0x1p-11 + 0x1p-40,
                      1 + 0x1p-8 + 0x1p-40,
                      0x1p-25 + 0x1p-60}) {
    values.insert(values.end(), {size, -size});
  }
  return Floats(dtype, values);
}

// The ends of every width, shifts around each width, and numbers just past a tie of bf16.
Array EdgeIntegers(ir::DType dtype) {
  std::vector<uint64_t> values = {0, 1, 2, 3};
  for (uint64_t bits : {8, 16, 32, 64}) {
    const uint64_t sign = uint64_t{1} << (bits - 1);
    values.insert(values.end(), {bits - 1, bits, sign - 1, sign, (sign >> 1) + (sign >> 9) + 1});
  }
  Array array(dtype, {2 * std::ssize(values)});
  for (int64_t i = 0; i < array.size(); ++i) {
    array.SetInteger(i, static_cast<int64_t>(i % 2 == 0 ? values[i / 2] : -values[i / 2]));
  }
  return array;
}

Array Edges(ir::DType dtype) {
  return ir::IsFloat(dtype) ? EdgeFloats(dtype) : EdgeIntegers(dtype);
}

// Element i is values[i / run], cyclically.
Array Repeat(const Array& values, int64_t run, int64_t count) {
  std::string bytes;
  for (int64_t i = 0; i < count; ++i) {
    bytes += values.bytes().substr(i / run % values.size() * values.element_bytes(),
                                   values.element_bytes());
  }
  return {values.dtype(), {count}, bytes};
}

// For models::Maps. Every pair of edge values occurs once `count` reaches their number squared.
Arrays EdgePairs(ir::DType dtype, int64_t count) {
  const Array edges = Edges(dtype);
  Array divisor = Repeat(edges, edges.size(), count);
  for (int64_t i = 0; ir::IsInteger(dtype) && i < count; ++i) {
    if (divisor.IntegerAt(i) == 0) divisor.SetInteger(i, 5);
  }
  return {Repeat(edges, 1, count), Repeat(edges, edges.size(), count), divisor,
          RandomArray(ir::DType::kBool, {count}, 0)};
}

Tolerance ToleranceOf(ir::MapKind kind, ir::DType dtype) {
  if (kind == kMin || kind == kMax) return {.absolute = DBL_TRUE_MIN};  // Either zero will do.
  const bool transcendental = (kind >= kExp && kind < kFloor && kind != kSqrt) || kind == kPow;
  if (!transcendental) return {};
  return {.ulps = dtype == ir::DType::kF32 ? 7U : 1U};
}

TEST_P(KernelTest, EveryMapOnEveryTypeAtEdgeValues) {
  CompileOptions options = Options();
  options.versions = false;
  for (ir::DType dtype : models::AllDTypes()) {
    SCOPED_TRACE(ir::stringifyDType(dtype).str());
    const std::vector<ir::MapKind> kinds = models::KindsFor(dtype);
    std::vector<Tolerance> tolerances;
    tolerances.reserve(kinds.size());
    for (ir::MapKind kind : kinds) tolerances.push_back(ToleranceOf(kind, dtype));
    CompiledModel model(models::Maps(dtype, kinds), options);
    for (int64_t n : Sizes(2819)) model.ExpectAgrees(EdgePairs(dtype, n), tolerances);
  }
}

TEST(ArithmeticTest, NoMapIsLeftOut) {
  std::set<ir::MapKind> kinds = {kCast, kDequantize, kBitCast};
  for (ir::DType dtype : models::AllDTypes()) {
    for (ir::MapKind kind : models::KindsFor(dtype)) kinds.insert(kind);
  }
  EXPECT_EQ(kinds.size(), ir::getMaxEnumValForMapKind() + 1);
}

TEST_P(KernelTest, EveryCastAtEdgeValues) {
  CompileOptions options = Options();
  options.versions = false;
  for (ir::DType dtype : models::AllDTypes()) {
    SCOPED_TRACE(ir::stringifyDType(dtype).str());
    CompiledModel model(models::Casts(dtype), options);
    for (int64_t n : Sizes(101)) model.ExpectAgrees({Repeat(Edges(dtype), 1, n)});
  }
}

TEST_P(KernelTest, ABitCastKeepsEveryBit) {
  for (auto [real, whole] :
       {std::pair(ir::DType::kF32, "u32"), std::pair(ir::DType::kF64, "i64")}) {
    CompiledModel model(absl::Substitute(R"(pl.model(%x "x": $0[n]) -> ["bits", "back"] {
      %bits = pl.map bitcast %x : ($0[n]) -> $1[n]
      %back = pl.map bitcast %bits : ($1[n]) -> $0[n]
      pl.yield %bits, %back : $1[n], $0[n]
    })",
                                         ir::stringifyDType(real).str(), whole),
                        Options());
    const Array x = Edges(real);
    const Arrays outputs = model.Run({x}).value();
    for (const Array& output : outputs) EXPECT_EQ(output.bytes(), x.bytes());
    model.ExpectAgrees({x});
  }
}

TEST_P(KernelTest, AnyByteButZeroIsTrue) {
  CompiledModel model(models::Maps(ir::DType::kBool, {kNot, kAnd, kXor}), Options());
  const Array x(ir::DType::kBool, {3}, std::string("\x02\x80\x00", 3));
  const Array y(ir::DType::kBool, {3}, "\x01\xff\x04");
  const Arrays outputs = model.Run({x, y, y, y}).value();
  EXPECT_EQ(outputs[0].bytes(), llvm::StringRef("\0\0\1", 3));
  EXPECT_EQ(outputs[1].bytes(), llvm::StringRef("\1\1\0", 3));
  EXPECT_EQ(outputs[2].bytes(), llvm::StringRef("\0\0\1", 3));
}

TEST_P(KernelTest, AZeroIntegerDivisorFailsTheCallFromAnyLane) {
  for (auto [dtype, kind] : {std::pair(ir::DType::kI32, kDiv), std::pair(ir::DType::kU8, kRem),
                             std::pair(ir::DType::kI64, kMod)}) {
    CompiledModel model(models::Maps(dtype, {kind}), Options());
    const int64_t n = GetParam().lanes + 2;
    for (int64_t zero_at = 0; zero_at < n; ++zero_at) {
      Arrays inputs = EdgePairs(dtype, n);
      inputs[2].SetInteger(zero_at, 0);
      model.ExpectFails(inputs, ir::stringifyMapKind(kind).str() + " divides by zero");
    }
    model.ExpectAgrees(EdgePairs(dtype, n));
  }
}

// Steps evenly through the bit patterns of all finite floats, then through [-12, 12].
std::vector<double> DenseSweep() {
  std::vector<double> values;
  for (uint32_t bits = 0; bits < 0x7F800000; bits += 4099) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int step = -400'000; step <= 400'000; ++step) values.push_back(step * 3e-5);
  return values;
}

TEST_P(KernelTest, ApproximationsKeepTheirBound) {
  constexpr double kBound = 4e-7;
  const std::vector<double> sweep = DenseSweep();
  Array x(ir::DType::kF32, {std::ssize(sweep)});
  for (int64_t i = 0; i < x.size(); ++i) x.SetFloat(i, sweep[i]);
  CompiledModel model(models::Maps(ir::DType::kF32, {kExp, kErf, kTanh, kLog, kLog1p, kExpm1, kSinh,
                                                     kCosh, kSin, kCos, kTan, kAtan, kAsin, kAcos}),
                      Options());
  const Arrays outputs = model.Run({x, x, x, Array(ir::DType::kBool, {x.size()})}).value();
  double (*const functions[])(double) = {::exp,  ::erf, ::tanh, ::log, ::log1p, ::expm1, ::sinh,
                                         ::cosh, ::sin, ::cos,  ::tan, ::atan,  ::asin,  ::acos};
  for (int f = 0; f < std::ssize(functions); ++f) {
    double worst = 0;
    double worst_at = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      const double exact = functions[f](x.FloatAt(i));
      const double actual = outputs[f].FloatAt(i);
      if (std::abs(exact) > FLT_MAX && actual == std::copysign(kInfinity, exact)) continue;
      if (std::isnan(exact) && std::isnan(actual)) continue;
      const auto is_denormal = [](double y) { return y != 0 && std::abs(y) < FLT_MIN; };
      if (model.MayFlushDenormals() && (is_denormal(x.FloatAt(i)) || is_denormal(exact))) continue;
      // A denormal result has the precision of the least normal one.
      const double error = std::abs(actual - exact) / std::max<double>(std::abs(exact), FLT_MIN);
      if (error <= worst) continue;
      worst = std::isnan(error) ? kInfinity : error;
      worst_at = x.FloatAt(i);
    }
    EXPECT_LE(worst, kBound) << model.program().outputs(f).name() << " at " << worst_at;
  }
}

// GELU multiplies 1 + erf by its input, so anything left over would grow without bound.
TEST_P(KernelTest, ErfAndTanhReachExactlyOne) {
  std::vector<double> large = {kInfinity, -kInfinity};
  for (int step = 0; step < 860; ++step) {
    large.insert(large.end(), {9.1 * std::pow(1.1, step), -9.1 * std::pow(1.1, step)});
  }
  const Array x = Floats(ir::DType::kF32, large);
  CompiledModel model(models::Maps(ir::DType::kF32, {kErf, kTanh}), Options());
  const Arrays outputs = model.Run({x, x, x, Array(ir::DType::kBool, {x.size()})}).value();
  for (const Array& output : outputs) {
    EXPECT_EQ(FirstDifference(output, Repeat(Floats(ir::DType::kF32, {1, -1}), 1, x.size()), {}),
              "");
  }
}

TEST_P(KernelTest, ADivisionByASharedDivisorIsCorrectlyRounded) {
  for (ir::DType dtype : {ir::DType::kF32, ir::DType::kF64}) {
    CompiledModel model(absl::Substitute(R"(pl.model(%x "x": $0[n], %d "d": $0[1]) -> ["y"] {
      %b = pl.broadcast %d : ($0[1]) -> $0[n]
      %y = pl.map div %x, %b : ($0[n], $0[n]) -> $0[n]
      pl.yield %y : $0[n]
    })",
                                         ir::stringifyDType(dtype).str()),
                        Options());
    const Array edges = Edges(dtype);
    for (int64_t i = 0; i < edges.size(); ++i) {
      SCOPED_TRACE(edges.FloatAt(i));
      model.ExpectAgrees({edges, Floats(dtype, {edges.FloatAt(i)})});
    }
  }
}

// 41 * (1 / 41) is below 1 in f32, and an FMA keeps bits of a product that rounding drops.
TEST_P(KernelTest, EachQuotientAndProductIsRoundedOnItsOwn) {
  CompiledModel model(R"(!x = f32[n]
  pl.model(%x "x": !x, %d "d": f32[1], %a "a": !x, %b "b": !x) -> ["ratio", "rest"] {
    %ds = pl.broadcast %d : (f32[1]) -> !x
    %ratio = pl.map div %x, %ds : (!x, !x) -> !x
    %square = pl.map mul %a, %a : (!x, !x) -> !x
    %rest = pl.map add %square, %b : (!x, !x) -> !x
    pl.yield %ratio, %rest : !x, !x
  })",
                      Options());
  model.ExpectAgrees({Floats(ir::DType::kF32, {41, 82}), Floats(ir::DType::kF32, {41}),
                      Floats(ir::DType::kF32, {1 + 0x1p-12, 3}),
                      Floats(ir::DType::kF32, {-1 - 0x1p-11, -8})});
}

}  // namespace
}  // namespace pliant
