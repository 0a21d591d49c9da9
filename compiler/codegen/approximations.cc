// The coefficients are minimax fits of the relative error, lowest power first.
#include "compiler/codegen/approximations.h"

#include <numbers>

namespace pliant::codegen {
namespace {

using mlir::Value;

// Adding this rounds to an integer, and leaves it in the low bits.
constexpr double kRounder = 0x1.8p23;

// Twice the exponent's bias, so that each half of n plus this is a float's exponent field.
constexpr double kTwoBiases = 254;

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
  constexpr double kLn2High = 0x1.62e4p-1;
  constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
  double coefficients[] = {
      1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873581, 0.00138145599};
  for (double& coefficient : coefficients) coefficient *= factor;
  return Polynomial(b, b.Fma(n, -kLn2Low, b.Fma(n, -kLn2High, x)), coefficients);
}

}  // namespace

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

Value ApproximateExp(Builder& b, Value x, bool has_scalef) {
  constexpr double kOverflows = 89;
  constexpr double kUnderflows = -104;

  // Results that are zero take this way, clear of the slow path for those that underflow.
  const Value is_zero = b.Less(x, kUnderflows);
  x = b.Select(is_zero, 0, AtMost(b, x, kOverflows));

  const Value shifted = b.Fma(x, std::numbers::log2e, kRounder + kTwoBiases);
  const Value n = b.Sub(shifted, kRounder + kTwoBiases);
  Value result = ReducedExp(b, x, n, 1);
  if (has_scalef && IsVector(x)) {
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
  const Value size = b.Apply(Unary::kAbs, x);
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
  return AtLeast(b, AtMost(b, b.Apply(Binary::kDiv, b.Mul(x, p), q), 1), -1);
}

}  // namespace pliant::codegen
