// Interval arithmetic on one element, as kernels compute it: with rounding, overflow and NaN.
//
// Bounds may be wider than the values that occur, and never narrower. They hold whether or not a
// product is fused with a sum, and whether a 16-bit value is rounded or kept in f32.
#ifndef PLIANT_COMPILER_PADDING_RANGES_BOUNDS_H_
#define PLIANT_COMPILER_PADDING_RANGES_BOUNDS_H_

#include <algorithm>
#include <cmath>

#include "ir/dialect.h"

namespace pliant::padding {

// A number from `low` to `high`, either of which may be infinite. Both zeros count as 0.
struct Bounds {
  double low = -INFINITY;
  double high = INFINITY;
  bool may_be_nan = false;

  static Bounds Anything() { return {-INFINITY, INFINITY, true}; }
  static Bounds Exactly(double value);
  static Bounds Within(double magnitude) { return Either(Exactly(-magnitude), Exactly(magnitude)); }
  static Bounds OfType(ir::DType dtype);
  static Bounds Either(const Bounds& a, const Bounds& b);
  // For a value of which both hold. If no number is in both, the ends are those of `a`.
  static Bounds Both(const Bounds& a, const Bounds& b);

  bool Is(double value) const { return low == value && high == value && !may_be_nan; }
  bool MayBe(double value) const { return low <= value && value <= high; }
  bool IsFinite() const { return std::isfinite(magnitude()) && !may_be_nan; }
  double magnitude() const { return std::max(-low, high); }
};

struct FloatFormat {
  double rounding;  // The greatest relative error of one operation on normal numbers
  double least_normal;
  double greatest;
};

FloatFormat FormatOf(ir::DType dtype);

// What becomes of the real numbers in `real` when they are stored as `dtype`.
Bounds Stored(const Bounds& real, ir::DType dtype);

// The greatest factor by which rounding can increase a sum of `count` magnitudes or products, in
// any order.
double SumGrowth(double count, ir::DType dtype);

// `dtype` is that of the result.
Bounds BoundsOfMap(ir::MapKind kind, ir::DType dtype, llvm::ArrayRef<Bounds> operands);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_RANGES_BOUNDS_H_
