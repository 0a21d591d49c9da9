// The steps that every GPU schedule of attention takes in the same way.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_ONLINE_SOFTMAX_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_ONLINE_SOFTMAX_H_

#include <limits>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/gpu/block.h"

namespace pliant::codegen::gpu {

inline constexpr Reducer kGreatestScore = {ir::ReduceKind::kMax, ir::DType::kF32};
inline constexpr Reducer kTotalWeight = {ir::ReduceKind::kSum, ir::DType::kF32};

// What to subtract from a row's scores. While all are -inf, their weights must be 0 and not NaN,
// because a later key may be visible.
inline mlir::Value OffsetOfScores(Builder& b, mlir::Value maximum) {
  return b.Select(b.Equal(maximum, -std::numeric_limits<double>::infinity()), 0, maximum);
}

// The result of a row whose weights add up to `total`, and whose weighted values to `sum`.
inline mlir::Value Normalized(Block& block, const Attention& attention, mlir::Value sum,
                              mlir::Value total) {
  Builder& b = block.b;
  // With no visible key the sums are those of zero weights, which is all that zeroing asks for.
  const mlir::Value stands = attention.zeroed == Attention::Zeroed::kNone
                                 ? b.Equal(block.at.Emit(ir::DimsOf(attention.scores).back()), 0)
                                 : b.Equal(total, 0);
  const mlir::Value result = b.Div(sum, b.Select(stands, 1, total));
  return attention.zeroed == Attention::Zeroed::kNan ? b.Select(b.IsNan(total), 0, result) : result;
}

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_ONLINE_SOFTMAX_H_
