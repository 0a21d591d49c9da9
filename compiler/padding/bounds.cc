#include "compiler/padding/bounds.h"

#include <algorithm>
#include <initializer_list>

#include "ir/data.h"

namespace pliant::padding {
namespace {

using ir::DType;
using ir::MapKind;

// Past this a double is not every integer.
constexpr double kLargestInteger = 0x1p53;
// An activation times this could itself act as a mask.
constexpr double kLargeFactor = 1000;
constexpr Bounds kEitherBit = {0, 1};

Bounds Spanning(std::initializer_list<double> values, bool has_activation) {
  if (llvm::any_of(values, [](double value) { return std::isnan(value); })) return {};
  return {std::min(values), std::max(values), has_activation};
}

Bounds Negated(const Bounds& x) { return {-x.high, -x.low, x.has_activation}; }

Bounds Sum(const Bounds& x, const Bounds& y) {
  return Spanning({x.low + y.low, x.low + y.high, x.high + y.low, x.high + y.high},
                  x.has_activation || y.has_activation);
}

// What a function with no rule of its own makes of `operands`.
Bounds Other(llvm::ArrayRef<Bounds> operands) {
  const auto is_finite = [](const Bounds& x) { return x.IsFinite(); };
  return llvm::all_of(operands, is_finite) ? Bounds::Activation() : Bounds();
}

Bounds Product(const Bounds& x, const Bounds& y) {
  if ((x.Is(0) && y.IsFinite()) || (y.Is(0) && x.IsFinite())) return Bounds::Exactly(0);
  if (x.has_activation && y.has_activation) return Other({x, y});
  if (y.has_activation) return Product(y, x);
  // Scaling up makes the activation as large as the rest, as in (1 - activation) * -10000.
  const double factor = std::max(-y.low, y.high);
  if (x.has_activation && factor >= kLargeFactor) return {};
  if (x.has_activation && factor > 1 && x.high > kHiddenScore) return Other(x);
  const auto may_be_zero = [](const Bounds& a) { return a.low <= 0 && a.high >= 0; };
  if ((may_be_zero(x) && !y.IsFinite()) || (may_be_zero(y) && !x.IsFinite())) return {};
  return Spanning({x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high},
                  x.has_activation);
}

Bounds Quotient(const Bounds& x, const Bounds& y) {
  if (y.Is(0) || !y.IsFinite()) return {};
  // A divisor of 0 would give an activation that is not finite.
  if (x.Is(0)) return x;
  if (y.has_activation || y.low != y.high) return Other({x, y});
  if (x.has_activation) return Product(x, Bounds::Exactly(1 / y.low));
  return Spanning({x.low / y.low, x.high / y.low}, false);
}

Bounds Compared(MapKind kind, const Bounds& x, const Bounds& y) {
  if (x.has_activation || y.has_activation || !x.IsKnown() || !y.IsKnown()) return kEitherBit;
  if (x.high < y.low) return Bounds::Exactly(kind != MapKind::kEq);
  if (x.low > y.high) return Bounds::Exactly(0);
  if (kind == MapKind::kEq) return x.Is(y.low) && y.Is(x.low) ? Bounds::Exactly(1) : kEitherBit;
  if (kind == MapKind::kLe) return x.high == y.low ? Bounds::Exactly(1) : kEitherBit;
  return x.low == y.high ? Bounds::Exactly(0) : kEitherBit;
}

Bounds Cast(const Bounds& x, DType to) {
  if (ir::IsFloat(to)) return x;
  if (x.has_activation || !x.IsKnown()) return {};
  if (to != DType::kBool) return {std::trunc(x.low), std::trunc(x.high)};
  if (x.Is(0)) return x;
  return x.low > 0 || x.high < 0 ? Bounds::Exactly(1) : kEitherBit;
}

// In real numbers.
Bounds Unrounded(MapKind kind, DType dtype, llvm::ArrayRef<Bounds> operands) {
  const Bounds& x = operands.front();
  const Bounds& y = operands.back();
  if (kind == MapKind::kSelect) {
    if (x.Is(0)) return y;
    return x.Is(1) ? operands[1] : Either(operands[1], y);
  }
  if (llvm::is_contained({MapKind::kEq, MapKind::kLt, MapKind::kLe}, kind))
    return Compared(kind, x, y);
  if (!x.IsKnown() || !y.IsKnown()) return {};
  const bool has_activation = x.has_activation || y.has_activation;
  const bool is_bool = dtype == DType::kBool;
  if (kind == MapKind::kMin || (kind == MapKind::kAnd && is_bool)) {
    return {std::min(x.low, y.low), std::min(x.high, y.high), has_activation};
  }
  if (kind == MapKind::kMax || (kind == MapKind::kOr && is_bool)) {
    return {std::max(x.low, y.low), std::max(x.high, y.high), has_activation};
  }
  switch (kind) {
    case MapKind::kCast:
      return Cast(x, dtype);
    case MapKind::kNot:
      return is_bool ? Sum(Bounds::Exactly(1), Negated(x)) : Bounds();
    case MapKind::kNeg:
      return Negated(x);
    case MapKind::kAbs:
      return {std::max({x.low, -x.high, 0.0}), std::max(-x.low, x.high), has_activation};
    case MapKind::kAdd:
      return Sum(x, y);
    case MapKind::kSub:
      return Sum(x, Negated(y));
    case MapKind::kMul:
      return Product(x, y);
    case MapKind::kDiv:
      return ir::IsFloat(dtype) ? Quotient(x, y) : Bounds();
    case MapKind::kExp:
      if (x.high <= kHiddenScore - kVisibleScore) return Bounds::Exactly(0);
      return x.high < INFINITY ? Bounds::Activation() : Bounds();
    case MapKind::kLog:
      if (x.Is(0) || x.Is(1)) return Bounds::Exactly(std::log(x.low));
      return Other(x);
    default:
      return ir::IsFloat(dtype) ? Other(operands) : Bounds();
  }
}

}  // namespace

Bounds Bounds::Exactly(double value) { return Spanning({value}, false); }

Bounds Bounds::OfData(DType dtype) {
  if (ir::IsFloat(dtype)) return Activation();
  if (dtype == DType::kBool) return kEitherBit;
  const double count = std::exp2(8 * ir::ByteSize(dtype));
  return ir::IsSignedInteger(dtype) ? Bounds{-count / 2, count / 2 - 1} : Bounds{0, count - 1};
}

Bounds Either(const Bounds& a, const Bounds& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.has_activation || b.has_activation};
}

Bounds BoundsOfMap(ir::MapOp map, llvm::ArrayRef<Bounds> operands) {
  const DType dtype = ir::DTypeOf(map);
  const Bounds real = Unrounded(map.getKind(), dtype, operands);
  if (ir::IsFloat(dtype)) {
    const ir::DataAttr ends = ir::FloatData(map.getContext(), dtype, {real.low, real.high});
    return {ir::FloatAt(ends, 0), ir::FloatAt(ends, 1), real.has_activation};
  }
  const Bounds all = Bounds::OfData(dtype);
  const bool fits = real.low >= std::max(all.low, -kLargestInteger) &&
                    real.high <= std::min(all.high, kLargestInteger) && !real.has_activation;
  return fits ? real : all;
}

}  // namespace pliant::padding
