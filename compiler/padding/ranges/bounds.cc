#include "compiler/padding/ranges/bounds.h"

#include <cfloat>
#include <initializer_list>

namespace pliant::padding {
namespace {

using ir::DType;
using ir::MapKind;

// Past this a double is not every integer.
constexpr double kLargestInteger = 0x1p53;
// Far more than the relative error of any function that kernels approximate.
constexpr double kApproximationError = 0x1p-16;
// The exponential of this or less is exactly 0.
constexpr double kUnderflowOfF32 = -128;
constexpr double kUnderflowOfF64 = -800;
constexpr Bounds kEitherBit = {0, 1};

// A corner that is NaN, as inf - inf is, adds no number.
Bounds Spanning(std::initializer_list<double> corners, bool may_be_nan) {
  Bounds result = {INFINITY, -INFINITY, may_be_nan};
  for (double corner : corners) {
    result.low = std::fmin(result.low, corner);
    result.high = std::fmax(result.high, corner);
  }
  return result.low <= result.high ? result : Bounds::Anything();
}

// The greatest number of the format that is at most `value`.
double RoundedDown(double value, const FloatFormat& format) {
  if (std::isinf(value)) return value;
  const int exponent = std::ilogb(std::max(std::abs(value), format.least_normal));
  const double spacing = std::ldexp(2 * format.rounding, exponent);
  const double rounded = std::floor(value / spacing) * spacing;
  return rounded < -format.greatest ? -INFINITY : std::min(rounded, format.greatest);
}

Bounds Negated(const Bounds& x) { return {-x.high, -x.low, x.may_be_nan}; }

Bounds Sum(const Bounds& x, const Bounds& y) {
  const bool may_cancel =
      (x.MayBe(INFINITY) && y.MayBe(-INFINITY)) || (x.MayBe(-INFINITY) && y.MayBe(INFINITY));
  return Spanning({x.low + y.low, x.low + y.high, x.high + y.low, x.high + y.high},
                  x.may_be_nan || y.may_be_nan || may_cancel);
}

Bounds Product(const Bounds& x, const Bounds& y) {
  const auto times = [](double a, double b) { return a == 0 || b == 0 ? 0 : a * b; };
  const bool zero_meets_infinity =
      (x.MayBe(0) && std::isinf(y.magnitude())) || (y.MayBe(0) && std::isinf(x.magnitude()));
  return Spanning(
      {times(x.low, y.low), times(x.low, y.high), times(x.high, y.low), times(x.high, y.high)},
      x.may_be_nan || y.may_be_nan || zero_meets_infinity);
}

Bounds Quotient(const Bounds& x, const Bounds& y) {
  if (y.MayBe(0)) return x.magnitude() == 0 ? Bounds{0, 0, true} : Bounds::Anything();
  const bool both_infinite = std::isinf(x.magnitude()) && std::isinf(y.magnitude());
  return Spanning({x.low / y.low, x.low / y.high, x.high / y.low, x.high / y.high},
                  x.may_be_nan || y.may_be_nan || both_infinite);
}

Bounds Approximately(const Bounds& x) {
  return Product(x, {1 - kApproximationError, 1 + kApproximationError});
}

Bounds Power(const Bounds& x, const Bounds& y) {
  if (x.may_be_nan || !y.IsFinite()) return Bounds::Anything();
  if (x.low > 0 || (x.low == 0 && y.low > 0)) {
    return Approximately(Spanning({std::pow(x.low, y.low), std::pow(x.low, y.high),
                                   std::pow(x.high, y.low), std::pow(x.high, y.high)},
                                  false));
  }
  if (!y.Is(std::round(y.low)) || y.low < 0) return Bounds::Anything();
  return Approximately(Bounds::Within(std::pow(x.magnitude(), y.low)));
}

// For a function that never decreases, and is NaN below `least`.
Bounds Increasing(double (*function)(double), const Bounds& x, double least = -INFINITY) {
  return Spanning({function(std::max(x.low, least)), function(x.high)},
                  x.may_be_nan || x.low < least);
}

Bounds FloatFunction(MapKind kind, DType dtype, const Bounds& x) {
  switch (kind) {
    case MapKind::kExp:
      if (x.high <= (dtype == DType::kF64 ? kUnderflowOfF64 : kUnderflowOfF32))
        return {0, 0, x.may_be_nan};
      return Bounds::Either(Approximately(Increasing(std::exp, x)),
                            Bounds::Exactly(std::max(std::exp(x.high), DBL_MIN)));
    case MapKind::kExpm1:
      return Approximately(Increasing(std::expm1, x));
    case MapKind::kLog:
      return Approximately(Increasing(std::log, x, 0));
    case MapKind::kLog1p:
      return Approximately(Increasing(std::log1p, x, -1));
    case MapKind::kErf:
      return Approximately(Increasing(std::erf, x));
    case MapKind::kTanh:
      return Approximately(Increasing(std::tanh, x));
    case MapKind::kAtan:
      return Approximately(Increasing(std::atan, x));
    case MapKind::kSin:
    case MapKind::kCos:
      return Approximately({-1, 1, !x.IsFinite()});
    case MapKind::kSqrt:
      return Increasing(std::sqrt, x, 0);
    case MapKind::kFloor:
      return Increasing(std::floor, x);
    case MapKind::kCeil:
      return Increasing(std::ceil, x);
    case MapKind::kRound:
      return Increasing(std::nearbyint, x);
    default:
      return Bounds::Anything();
  }
}

Bounds Compared(MapKind kind, const Bounds& x, const Bounds& y) {
  const bool never = x.low > y.high || (kind == MapKind::kLt && x.low == y.high) ||
                     (kind == MapKind::kEq && x.high < y.low);
  if (never) return Bounds::Exactly(0);
  if (x.may_be_nan || y.may_be_nan) return kEitherBit;
  const bool always = kind == MapKind::kEq   ? x.Is(y.low) && y.Is(x.low)
                      : kind == MapKind::kLe ? x.high <= y.low
                                             : x.high < y.low;
  return always ? Bounds::Exactly(1) : kEitherBit;
}

Bounds Cast(const Bounds& x, DType to) {
  if (ir::IsFloat(to)) return x;
  if (to == DType::kBool) {
    if (x.Is(0)) return x;
    return x.MayBe(0) ? kEitherBit : Bounds::Exactly(1);
  }
  const Bounds whole = {std::trunc(x.low), std::trunc(x.high)};
  return x.may_be_nan ? Bounds::Either(whole, Bounds::Exactly(0)) : whole;
}

// In real numbers.
Bounds Unrounded(MapKind kind, DType dtype, llvm::ArrayRef<Bounds> operands) {
  const Bounds& x = operands.front();
  const Bounds& y = operands.back();
  const bool is_bool = dtype == DType::kBool;
  const bool may_be_nan = x.may_be_nan || y.may_be_nan;
  if (kind == MapKind::kMin || (kind == MapKind::kAnd && is_bool)) {
    return {std::min(x.low, y.low), std::min(x.high, y.high), may_be_nan};
  }
  if (kind == MapKind::kMax || (kind == MapKind::kOr && is_bool)) {
    return {std::max(x.low, y.low), std::max(x.high, y.high), may_be_nan};
  }
  switch (kind) {
    case MapKind::kSelect:
      if (x.Is(0)) return y;
      return x.Is(1) ? operands[1] : Bounds::Either(operands[1], y);
    case MapKind::kEq:
    case MapKind::kLt:
    case MapKind::kLe:
      return Compared(kind, x, y);
    case MapKind::kCast:
      return Cast(x, dtype);
    case MapKind::kBitCast:
      return Bounds::Anything();
    case MapKind::kNot:
      return is_bool ? Sum(Bounds::Exactly(1), Negated(x)) : Bounds::Anything();
    case MapKind::kNeg:
      return Negated(x);
    case MapKind::kAbs:
      return {std::max({x.low, -x.high, 0.0}), x.magnitude(), may_be_nan};
    case MapKind::kAdd:
      return Sum(x, y);
    case MapKind::kSub:
      return Sum(x, Negated(y));
    case MapKind::kMul:
      return Product(x, y);
    case MapKind::kDequantize:
      return Product(Stored(Sum(x, Negated(operands[1])), dtype), y);
    case MapKind::kDiv:
      return ir::IsFloat(dtype) ? Quotient(x, y) : Bounds::Anything();
    case MapKind::kPow:
      return Power(x, y);
    default:
      return FloatFunction(kind, dtype, x);
  }
}

}  // namespace

Bounds Bounds::Exactly(double value) { return Spanning({value}, false); }

Bounds Bounds::OfType(DType dtype) {
  if (ir::IsFloat(dtype)) return Anything();
  if (dtype == DType::kBool) return kEitherBit;
  const double count = std::exp2(ir::BitWidth(dtype));
  return ir::IsSignedInteger(dtype) ? Bounds{-count / 2, count / 2 - 1} : Bounds{0, count - 1};
}

Bounds Bounds::Either(const Bounds& a, const Bounds& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.may_be_nan || b.may_be_nan};
}

Bounds Bounds::Both(const Bounds& a, const Bounds& b) {
  const Bounds both = {std::max(a.low, b.low), std::min(a.high, b.high),
                       a.may_be_nan && b.may_be_nan};
  return both.low <= both.high ? both : Bounds{a.low, a.high, both.may_be_nan};
}

FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kF16) return {0x1p-11, 0x1p-14, 0x1.ffcp15};
  if (dtype == DType::kBF16) return {0x1p-8, FLT_MIN, 0x1.fep127};
  if (dtype == DType::kF32) return {FLT_EPSILON / 2, FLT_MIN, FLT_MAX};
  return {DBL_EPSILON / 2, DBL_MIN, DBL_MAX};
}

Bounds Stored(const Bounds& real, DType dtype) {
  if (ir::IsFloat(dtype)) {
    const FloatFormat format = FormatOf(dtype);
    return {RoundedDown(real.low, format), -RoundedDown(-real.high, format), real.may_be_nan};
  }
  const Bounds all = Bounds::OfType(dtype);
  const bool fits = real.low >= std::max(all.low, -kLargestInteger) &&
                    real.high <= std::min(all.high, kLargestInteger);
  return fits ? Bounds{real.low, real.high} : all;
}

double SumGrowth(double count, DType dtype) {
  // An addition errs by no more than its smaller operand, so no sum more than doubles.
  constexpr double kMostGrowth = 2.001;
  if (!ir::IsFloat(dtype)) return 1;
  return std::min(kMostGrowth, std::exp((count + 2) * FormatOf(dtype).rounding));
}

Bounds BoundsOfMap(MapKind kind, DType dtype, llvm::ArrayRef<Bounds> operands) {
  const Bounds real = Unrounded(kind, dtype, operands);
  // A sum always rounds to the nearest, and so the lowest float plus a score stays finite.
  if (dtype == DType::kF32 && (kind == MapKind::kAdd || kind == MapKind::kSub)) {
    return {static_cast<float>(real.low), static_cast<float>(real.high), real.may_be_nan};
  }
  return Stored(real, dtype);
}

}  // namespace pliant::padding
