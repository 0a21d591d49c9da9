#include "ir/shape_facts.h"

namespace pliant::ir {

ShapeFacts::ShapeFacts(ModelOp model) {
  AddBlock(*model.getBody(), shape::ConstraintGraph(ExprsOf(model.getContext())), /*may_run=*/true);
}

// A condition that contradicts the facts marks code that never runs, so it can be left out.
void ShapeFacts::AddBlock(mlir::Block& block, const shape::ConstraintGraph& outer, bool may_run) {
  shape::ConstraintGraph* scope = &scopes_.emplace_back(outer);
  for (mlir::Operation& op : block) {
    if (auto check = mlir::dyn_cast<CheckOp>(op)) {
      may_run &= scope->Require(check.getCondition(), OriginOf(check)).ok();
    } else if (EndsSegment(&op)) {
      segments_[&block].push_back({&op, scope, may_run});
      AddRegions(&op, *scope, may_run);
      scope = &scopes_.emplace_back(*scope);
    }
  }
  segments_[&block].push_back({nullptr, scope, may_run});
}

void ShapeFacts::AddRegions(mlir::Operation* op, const shape::ConstraintGraph& outer,
                            bool may_run) {
  const auto add = [&](mlir::Region& region, shape::Expr condition) {
    shape::ConstraintGraph inner = outer;
    const bool may_hold = inner.Require(condition, OriginOf(op)).ok();
    AddBlock(region.front(), inner, may_run && may_hold);
  };
  if (auto branch = mlir::dyn_cast<IfOp>(op)) {
    add(branch.getThenRegion(), branch.getCondition());
    add(branch.getElseRegion(), shape::Not(branch.getCondition()));
  } else if (auto loop = mlir::dyn_cast<LoopOp>(op)) {
    add(loop.getBodyRegion(), shape::Less(loop.getIteration(), loop.getTripCount()));
  }
}

const ShapeFacts::Segment& ShapeFacts::SegmentOf(mlir::Operation* op) const {
  while (!segments_.contains(op->getBlock())) op = op->getParentOp();
  const auto& segments = segments_.at(op->getBlock());
  return *llvm::partition_point(segments, [&](const Segment& segment) {
    return segment.end != nullptr && segment.end->isBeforeInBlock(op);
  });
}

}  // namespace pliant::ir
