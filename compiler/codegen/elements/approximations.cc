// The coefficients are minimax fits of the relative error, lowest power first.
#include "compiler/codegen/elements/approximations.h"

#include <bit>
#include <cfloat>
#include <limits>
#include <numbers>

#include "compiler/codegen/elements/wide_math.h"

namespace pliant::codegen {
namespace {

// Adding this rounds to an integer, and leaves it in the low bits.
constexpr double kRounder = 0x1.8p23;

// Twice the exponent's bias, so that each half of n plus this is a float's exponent field.
constexpr double kTwoBiases = 254;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLn2High = 0x1.62e4p-1;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

// `biased` has n + kTwoBiases in its low bits. It takes two steps, because 2^n alone may overflow
// or be denormal where x * 2^n does not.
Value ScaleByPowerOfTwo(Builder& b, Value x, Value biased) {
  constexpr int64_t kExponentField = 0x7f800000;
  const Value whole = b.Apply(Binary::kShl, b.Bitcast(biased, b.IntType(32)), 23);
  const Value half = b.And(b.Apply(Binary::kShrU, whole, 1), kExponentField);
  return b.Apply(Binary::kExactMul, b.Mul(x, b.Bitcast(half, b.F32())),
                 b.Bitcast(b.Sub(whole, half), b.F32()));
}

// `factor` times e^x / 2^n, for the integer n that is nearest to x / ln 2.
Value ReducedExp(Builder& b, Value x, Value n, double factor) {
  double coefficients[] = {
      1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873581, 0.00138145599};
  for (double& coefficient : coefficients) coefficient *= factor;
  return Polynomial(b, b.Fma(n, -kLn2Low, b.Fma(n, -kLn2High, x)), coefficients);
}

Value Bits(Builder& b, Value x) { return b.Bitcast(x, b.IntType(32)); }

// Flips the sign of `x` where the i32 `sign` is negative.
Value Flipped(Builder& b, Value x, Value sign) {
  return b.Bitcast(b.Apply(Binary::kXor, Bits(b, x), b.And(sign, INT32_MIN)), b.F32());
}

// x + x^3 * P(x^2)
Value OddSeries(Builder& b, Value x, llvm::ArrayRef<double> coefficients) {
  const Value square = b.Mul(x, x);
  return b.Fma(b.Mul(x, square), Polynomial(b, square, coefficients), x);
}

// log(x) + `small`, which must be far below 1. The mantissa is taken to lie around 1.
Value LogPlus(Builder& b, Value x, Number small) {
  constexpr int64_t kLeastMantissa = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Value is_denormal = b.Less(x, double{FLT_MIN});
  const Value bits = Bits(b, b.Select(is_denormal, b.Mul(x, 0x1p24), x));
  const Value whole = b.Apply(Binary::kShr, b.Sub(bits, kLeastMantissa), 23);
  const Value f = b.Sub(b.Bitcast(b.Sub(bits, b.Apply(Binary::kShl, whole, 23)), b.F32()), 1);
  const Value exponent = b.Convert(whole, b.F32());
  const Value n = b.Select(is_denormal, b.Sub(exponent, 24), exponent);
  const Value curve = Polynomial(b, f,
                                 {-0.499999916, 0.333339502, -0.250017553, 0.199620719,
                                  -0.165705076, 0.149179753, -0.14307527, 0.0873484491});
  const Value result =
      b.Fma(n, kLn2High,
            b.Apply(Binary::kExactAdd, f, b.Fma(b.Mul(f, f), curve, b.Fma(n, kLn2Low, small))));
  const Value of_positive = b.Select(b.Less(x, kInfinity), result, x);
  return b.Select(b.Less(x, 0), std::numeric_limits<double>::quiet_NaN(),
                  b.Select(b.Equal(x, 0), -kInfinity, of_positive));
}

Value Log(Builder& b, Value x) { return LogPlus(b, x, 0); }

// What the sum with 1 has lost goes back in, to first order.
Value Log1p(Builder& b, Value x) {
  const Value sum = b.Apply(Binary::kExactAdd, x, 1);
  return b.Select(b.Equal(sum, 1), x, LogPlus(b, sum, b.Div(b.Sub(x, b.Sub(sum, 1)), sum)));
}

// (e^x - 1) / 2, up to just past where even that overflows. Halving keeps the power of 2 finite.
Value HalfExpm1(Builder& b, Value x) {
  x = AtLeast(b, AtMost(b, x, 89.6), -20);
  constexpr double kBias = 127 - 2;
  const Value shifted = b.Fma(x, std::numbers::log2e, kRounder + kBias);
  const Value n = b.Sub(shifted, kRounder + kBias);
  const Value rest = b.Fma(n, -kLn2Low, b.Fma(n, -kLn2High, x));
  const Value growth = b.Fma(
      b.Mul(rest, rest),
      Polynomial(b, rest, {0.49999998, 0.166665387, 0.041667221, 0.00836717336, 0.00138823973}),
      rest);
  const Value quarter = b.Bitcast(b.Apply(Binary::kShl, Bits(b, shifted), 23), b.F32());
  return b.Apply(Binary::kExactMul, b.Fma(growth, quarter, b.Sub(quarter, 0.25)), 2);
}

// Below this, a function that starts as x is x to the last bit, and a fraction of x may lose bits.
Value UnlessTiny(Builder& b, Value x, Value result) {
  return b.Select(b.Less(b.Abs(x), 0x1p-30), x, result);
}

Value Expm1(Builder& b, Value x) {
  return UnlessTiny(b, x, b.Apply(Binary::kExactMul, HalfExpm1(b, x), 2));
}

Value Sinh(Builder& b, Value x) {
  const Value half = HalfExpm1(b, b.Abs(x));
  const Value bounded = AtMost(b, half, 0x1p40);
  return UnlessTiny(b, x,
                    Flipped(b, b.Add(half, b.Div(bounded, b.Fma(bounded, 2, 1))), Bits(b, x)));
}

Value Cosh(Builder& b, Value x) {
  const Value half = b.Add(HalfExpm1(b, b.Abs(x)), 0.5);
  return b.Add(half, b.Div(0.25, AtMost(b, half, 0x1p40)));
}

// The sine of `size`, or with `quarter_turn` its cosine, by way of the nearest zero of that
// function.
Value SineOf(Builder& b, Value size, bool quarter_turn) {
  const Value shifted =
      quarter_turn ? b.Apply(Binary::kExactAdd, b.Fma(size, std::numbers::inv_pi, 0.5), kRounder)
                   : b.Fma(size, std::numbers::inv_pi, kRounder);
  Value n = b.Sub(shifted, kRounder);
  if (quarter_turn) n = b.Sub(n, 0.5);
  Value rest = size;
  for (const double part_of_pi : {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49})
    rest = b.CancellingFma(n, -part_of_pi, rest);
  return Flipped(b,
                 OddSeries(b, rest, {-0.166666575, 0.00833301087, -0.00019805404, 2.5962693e-06}),
                 b.Apply(Binary::kShl, Bits(b, shifted), 31));
}

// Three parts of pi do not reduce a huge angle well enough. No lane's result depends on another's.
Value UnlessHuge(Builder& b, llvm::StringRef function, Value x, Value result) {
  const Value is_huge = b.Less(0x1p17, b.Abs(x));
  return b.If(
      b.AnyLane(is_huge),
      [&] { return b.Select(is_huge, CallMathLibrary(b, function, x), result); },
      [&] { return result; });
}

Value Sin(Builder& b, Value x) {
  return UnlessHuge(b, "sin", x, Flipped(b, SineOf(b, b.Abs(x), false), Bits(b, x)));
}

Value Cos(Builder& b, Value x) {
  const Value size = b.Abs(x);
  // The series falls one unit short of the 1 that a rotation by 0 needs.
  return UnlessHuge(b, "cos", x, b.Select(b.Less(size, 0x1p-12), 1, SineOf(b, size, true)));
}

Value Tan(Builder& b, Value x) {
  const Value size = b.Abs(x);
  return UnlessHuge(b, "tan", x,
                    Flipped(b, b.Div(SineOf(b, size, false), SineOf(b, size, true)), Bits(b, x)));
}

Value Atan(Builder& b, Value x) {
  const Value size = b.Abs(x);
  const Value is_steep = b.Less(1, size);
  const Value angle = OddSeries(b, b.Select(is_steep, b.Div(1, size), size),
                                {-0.333331527, 0.199937728, -0.142110551, 0.106660037,
                                 -0.0755221217, 0.0432118343, -0.0163679108, 0.00292068769});
  return Flipped(b, b.Select(is_steep, b.Sub(std::numbers::pi / 2, angle), angle), Bits(b, x));
}

// asin(|x|) up to 0.5, and past that half of acos(|x|).
Value SmallArc(Builder& b, Value x, Value& is_small) {
  const Value size = b.Abs(x);
  is_small = b.Less(size, 0.5);
  return OddSeries(b, b.Select(is_small, size, b.Sqrt(b.Fma(size, -0.5, 0.5))),
                   {0.166667525, 0.0749529763, 0.0454703781, 0.0241795031, 0.0421663295});
}

Value Asin(Builder& b, Value x) {
  Value is_small;
  const Value arc = SmallArc(b, x, is_small);
  return Flipped(b, b.Select(is_small, arc, b.Fma(arc, -2, std::numbers::pi / 2)), Bits(b, x));
}

Value Acos(Builder& b, Value x) {
  Value is_small;
  const Value arc = SmallArc(b, x, is_small);
  const Value near_an_end = b.Select(b.Less(x, 0), b.Fma(arc, -2, std::numbers::pi), b.Mul(arc, 2));
  return b.Select(is_small, b.Sub(std::numbers::pi / 2, Flipped(b, arc, Bits(b, x))), near_an_end);
}

}  // namespace

Approximation FindApproximation(ir::MapKind kind) {
  using enum ir::MapKind;
  constexpr std::pair<ir::MapKind, Approximation> kAll[] = {
      {kLog, Log}, {kLog1p, Log1p}, {kExpm1, Expm1}, {kSinh, Sinh}, {kCosh, Cosh}, {kSin, Sin},
      {kCos, Cos}, {kTan, Tan},     {kAtan, Atan},   {kAsin, Asin}, {kAcos, Acos}};
  const auto* found = llvm::find_if(kAll, [&](const auto& entry) { return entry.first == kind; });
  return found == std::end(kAll) ? nullptr : found->second;
}

Value Polynomial(Builder& b, Value x, llvm::ArrayRef<double> coefficients) {
  Value sum = b.Constant(coefficients.back(), ElementTypeOf(x));
  for (double coefficient : llvm::reverse(coefficients.drop_back())) {
    sum = b.Fma(sum, x, coefficient);
  }
  return sum;
}

// Each is one instruction on x86.
Value AtMost(Builder& b, Value x, double limit) { return b.Select(b.Less(limit, x), limit, x); }
Value AtLeast(Builder& b, Value x, double limit) { return b.Select(b.Less(x, limit), limit, x); }

// 2^(n + 24) is a normal number for every result that is not zero. At the least x it is zero
// itself, so masked attention scores stay clear of the slow path for results that underflow.
Value ApproximateExpOfNegative(Builder& b, Value x) {
  constexpr double kBias = 127 + 24;
  x = AtLeast(b, x, -kBias * std::numbers::ln2);
  const Value shifted = b.Fma(x, std::numbers::log2e, kRounder + kBias);
  const Value power = b.Apply(Binary::kShl, b.Bitcast(shifted, b.IntType(32)), 23);
  return b.Apply(Binary::kExactMul, ReducedExp(b, x, b.Sub(shifted, kRounder + kBias), 0x1p-24),
                 b.Bitcast(power, b.F32()));
}

Value ApproximateExp(Builder& b, Value x) {
  constexpr double kOverflows = 89;
  constexpr double kUnderflows = -104;

  // Results that are zero take this way, clear of the slow path for those that underflow.
  const Value is_zero = b.Less(x, kUnderflows);
  x = b.Select(is_zero, 0, AtMost(b, x, kOverflows));

  const Value shifted = b.Fma(x, std::numbers::log2e, kRounder + kTwoBiases);
  const Value n = b.Sub(shifted, kRounder + kTwoBiases);
  Value result = ReducedExp(b, x, n, 1);
  if (b.has_scalef() && IsVector(x)) {
    const Value all_lanes = b.Constant(-1, b.IntType(16));
    const Value current_rounding = b.Constant(4, b.IntType(32));
    result = b.CallIntrinsic("llvm.x86.avx512.mask.scalef.ps.512",
                             {result, n, result, all_lanes, current_rounding}, result.getType());
  } else {
    result = ScaleByPowerOfTwo(b, result, shifted);
  }
  return b.Select(is_zero, 0, result);
}

// GELU multiplies 1 + erf(x) by x, so the tails must be right to the last bit. They are computed as
// 1 - erfc(|x|), with a polynomial for log2 of erfc.
Value ApproximateErf(Builder& b, Value x) {
  constexpr double kTailStart = 0.75;
  constexpr double kRoundsToOne = 4;
  const Value near_zero =
      b.Fma(x,
            Polynomial(b, b.Mul(x, x),
                       {0.128379092, -0.376119286, 0.112737358, -0.026360251, 0.00415882608}),
            x);

  const mlir::Type word = b.IntType(32);
  const Value size = b.Abs(x);
  const Value exponent = Polynomial(b, AtMost(b, size, kRoundsToOne),
                                    {-4.23403653e-05, -1.62793005, -0.917433619, -0.151612014,
                                     0.0329039022, -0.00460828049, 0.000305655209});
  const Value shifted = b.Apply(Binary::kExactAdd, exponent, kRounder);
  const Value mantissa =
      Polynomial(b, b.Sub(exponent, b.Sub(shifted, kRounder)),
                 {1, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273});
  const Value erfc =
      b.Add(b.Bitcast(mantissa, word), b.Apply(Binary::kShl, b.Bitcast(shifted, word), 23));
  const Value sign = b.And(b.Bitcast(x, word), INT32_MIN);
  const Value tail = b.Or(b.Bitcast(b.Sub(1, b.Bitcast(erfc, b.F32())), word), sign);
  return b.Select(b.Less(kTailStart, size), b.Bitcast(tail, b.F32()), near_zero);
}

// These coefficients minimise the absolute error. At 3 the polynomial is just above 1, so the clamp
// makes the tails exact.
Value RoughErf(Builder& b, Value x) {
  x = AtLeast(b, AtMost(b, x, 3), -3);
  const Value ratio =
      Polynomial(b, b.Mul(x, x),
                 {1.12841737, -0.375907868, 0.111857459, -0.0255878568, 0.00440089405,
                  -0.000543704373, 4.47832645e-05, -2.17208185e-06, 4.64948826e-08});
  return AtLeast(b, AtMost(b, b.Mul(x, ratio), 1), -1);
}

// x * P(x^2) / Q(x^2) up to 9. Past that the ratio is held, so the product grows into the clamp.
Value ApproximateTanh(Builder& b, Value x) {
  const Value square = AtMost(b, b.Mul(x, x), 9 * 9);
  const Value p =
      Polynomial(b, square, {1, 0.133810267, 0.0034955889, 2.06090954e-05, 1.33546783e-08});
  const Value q =
      Polynomial(b, square, {1, 0.467143416, 0.0258769859, 0.000328563619, 7.77656567e-07});
  return AtLeast(b, AtMost(b, b.Div(b.Mul(x, p), q), 1), -1);
}

}  // namespace pliant::codegen
