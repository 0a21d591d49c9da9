// The coefficients are minimax fits of the relative error, lowest power first.
#include "compiler/codegen/approximations.h"

#include <numbers>

namespace pliant::codegen {
namespace {

using mlir::Value;

Value Polynomial(Builder& b, Value x, llvm::ArrayRef<double> coefficients) {
  Value sum = b.Constant(coefficients.back(), b.F32());
  for (double coefficient : llvm::reverse(coefficients.drop_back())) {
    sum = b.Fma(sum, x, coefficient);
  }
  return sum;
}

// Both let NaN through, and are one instruction on x86.
Value AtMost(Builder& b, Value x, double limit) { return b.Select(b.Less(limit, x), limit, x); }
Value AtLeast(Builder& b, Value x, double limit) { return b.Select(b.Less(x, limit), limit, x); }

// x * P(x^2) / Q(x^2) up to `end`. Past it the ratio is held, so the product grows into the clamp.
Value OddSigmoid(Builder& b, Value x, double end, llvm::ArrayRef<double> p,
                 llvm::ArrayRef<double> q) {
  const Value square = AtMost(b, b.Mul(x, x), end * end);
  const Value ratio =
      b.Apply(Binary::kDiv, b.Mul(x, Polynomial(b, square, p)), Polynomial(b, square, q));
  return AtLeast(b, AtMost(b, ratio, 1), -1);
}

// In two steps, because 2^n alone may overflow or be denormal where x * 2^n does not.
Value ScaleByPowerOfTwo(Builder& b, Value x, Value n) {
  const auto power = [&](Value exponent) {
    return b.Bitcast(b.Apply(Binary::kShl, b.Add(exponent, 127), 23), b.F32());
  };
  const Value half = b.Apply(Binary::kShr, n, 1);
  return b.Apply(Binary::kExactMul, b.Mul(x, power(half)), power(b.Sub(n, half)));
}

}  // namespace

Value ApproximateExp(Builder& b, Value x, bool has_scalef) {
  constexpr double kOverflows = 89;
  constexpr double kUnderflows = -104;
  // Adding this rounds to an integer, and leaves it in the low bits.
  constexpr double kRounder = 0x1.8p23;
  constexpr double kLn2High = 0x1.62e4p-1;
  constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

  // Masked attention scores take this way, clear of the slow path for results that underflow.
  const Value is_zero = b.Less(x, kUnderflows);
  x = b.Select(is_zero, 0, AtMost(b, x, kOverflows));

  const Value shifted = b.Fma(x, std::numbers::log2e, kRounder);
  const Value n = b.Sub(shifted, kRounder);
  const Value rest = b.Fma(n, -kLn2Low, b.Fma(n, -kLn2High, x));
  Value result = Polynomial(
      b, rest, {1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873581, 0.00138145599});
  if (has_scalef && IsVector(x)) {
    const Value all_lanes = b.Constant(-1, b.IntType(16));
    const Value current_rounding = b.Constant(4, b.IntType(32));
    result = b.CallIntrinsic("llvm.x86.avx512.mask.scalef.ps.512",
                             {result, n, result, all_lanes, current_rounding}, result.getType());
  } else {
    const Value rounder_bits = b.Bitcast(b.Constant(kRounder, b.F32()), b.IntType(32));
    result = ScaleByPowerOfTwo(b, result, b.Sub(b.Bitcast(shifted, b.IntType(32)), rounder_bits));
  }
  return b.Select(is_zero, 0, result);
}

Value ApproximateErf(Builder& b, Value x) {
  return OddSigmoid(
      b, x, 3.875,
      {1.12837911, 0.188769236, 0.0525717139, 0.00370552391, 0.000285341026, 2.08722281e-06},
      {1, 0.500625193, 0.11346817, 0.0148482779, 0.0011512707, 3.84981504e-05});
}

Value ApproximateTanh(Builder& b, Value x) {
  return OddSigmoid(b, x, 9, {1, 0.133810267, 0.0034955889, 2.06090954e-05, 1.33546783e-08},
                    {1, 0.467143416, 0.0258769859, 0.000328563619, 7.77656567e-07});
}

}  // namespace pliant::codegen
