// What is known of one element's value: enough to follow a mask's constant to a weight of 0.
#ifndef PLIANT_COMPILER_PADDING_BOUNDS_H_
#define PLIANT_COMPILER_PADDING_BOUNDS_H_

#include <cmath>

#include "ir/ops.h"

namespace pliant::padding {

// A score at or below the first has a softmax weight of exactly 0 beside one at or above the
// second, whatever activations are added to them. The first lets -10,000 round to bf16.
inline constexpr double kHiddenScore = -9500;
inline constexpr double kVisibleScore = -500;

// A number from `low` to `high`. If both are infinite it may be anything, NaN included.
struct Bounds {
  double low = -INFINITY;
  double high = INFINITY;
  // Whether an activation is added to it, which is assumed to be finite and far smaller than the
  // gap between the scores above.
  bool has_activation = false;

  static Bounds Exactly(double value);
  static Bounds Activation() { return {0, 0, true}; }
  // For a float from outside, an activation. For an integer, any of its type.
  static Bounds OfData(ir::DType dtype);

  bool Is(double value) const { return low == value && high == value && !has_activation; }
  bool IsKnown() const { return low > -INFINITY || high < INFINITY; }
  bool IsFinite() const { return std::isfinite(low) && std::isfinite(high); }
};

Bounds Either(const Bounds& a, const Bounds& b);

Bounds BoundsOfMap(ir::MapOp map, llvm::ArrayRef<Bounds> operands);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_BOUNDS_H_
