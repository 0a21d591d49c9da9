// Recognises a value that is combined with a statistic of its own row, as in a norm or a softmax.
//
// A row is the elements that one result of a reduction combines. Intervals cannot see that such a
// result is bounded, because they take the two operands as unrelated.
#ifndef PLIANT_COMPILER_PADDING_RANGES_ROW_STATISTICS_H_
#define PLIANT_COMPILER_PADDING_RANGES_ROW_STATISTICS_H_

#include <optional>

#include "compiler/padding/ranges/ranges.h"

namespace pliant::padding {

// The `x` of x * x, or null.
Value RootOfSquare(Value value);

// The reduction whose results `value` repeats along their own rows, or null.
ir::ReduceOp RepeatedReduction(Value value);

// The reduction of x - max(x), or null.
ir::ReduceOp SubtractedMaximum(Value value);

// The maximum of sum(exp(x - max(x))), if both are over the same rows; or null.
ir::ReduceOp MaximumOfSoftmax(ir::ReduceOp sum);

// The `x` of select(max(x) == -inf, anything, softmax(x)), or null.
Value ScoresOfGuardedSoftmax(ir::MapOp select);

// A value that is divided by something no less than a multiple of its row's length, or of the sum
// of its row's magnitudes. It has the elements of the reduction's input, in the same order.
struct Normalized {
  ir::ReduceOp reduce;
  // No row that is free of NaN is longer.
  double length = INFINITY;
  // Whether `length` also bounds the sum of a row's magnitudes.
  bool bounds_total = false;
};

std::optional<Normalized> NormalizationOf(ir::MapOp map, const Ranges& ranges);

// A bound on the sum of the magnitudes along the last axis, if `value` is finite. It is infinite
// unless the value is normalised along that axis.
double RowTotal(Value value, const Ranges& ranges);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_RANGES_ROW_STATISTICS_H_
