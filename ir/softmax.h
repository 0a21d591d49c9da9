// The steps of a softmax, found by their structure however the model spells them.
#ifndef PLIANT_IR_SOFTMAX_H_
#define PLIANT_IR_SOFTMAX_H_

#include "ir/ops.h"

namespace pliant::ir {

// If `value` is `kind(x, broadcast(reduction of x))`, that reduction. Otherwise null.
inline ReduceOp AppliedReduction(mlir::Value value, MapKind kind, ReduceKind reduction) {
  if (auto stage = value.getDefiningOp<StageOp>()) value = stage.getInput();
  MapOp map = MapOfKind(value, kind);
  if (!map) return {};
  auto broadcast = map.getInputs()[1].getDefiningOp<BroadcastOp>();
  auto reduce = broadcast ? broadcast.getInput().getDefiningOp<ReduceOp>() : nullptr;
  const bool matches =
      reduce && reduce.getKind() == reduction && reduce.getInput() == map.getInputs()[0];
  return matches ? reduce : nullptr;
}

// If `value` is x - max(x), and so never positive, that maximum. Otherwise null.
inline ReduceOp SubtractedMaximum(mlir::Value value) {
  return AppliedReduction(value, MapKind::kSub, ReduceKind::kMax);
}

}  // namespace pliant::ir

#endif  // PLIANT_IR_SOFTMAX_H_
