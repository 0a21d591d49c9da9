// The constraint graph of a model, rebuilt from its checks.
#ifndef PLIANT_IR_SHAPE_FACTS_H_
#define PLIANT_IR_SHAPE_FACTS_H_

#include <deque>

#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::ir {

// Each segment has a scope of its own: it knows its own checks, those of the segments that always
// run before it, and the conditions of the branches and loops around it.
//
// Stays valid while checks and the ops that end segments are left alone.
class ShapeFacts {
 public:
  explicit ShapeFacts(ModelOp model);

  // What holds for the whole of every call that does anything.
  const shape::ConstraintGraph& global() const { return scopes_.front(); }

  // What holds where `op` runs. An op that ends a segment belongs to it.
  const shape::ConstraintGraph& At(mlir::Operation* op) const { return *SegmentOf(op).scope; }
  // False if the conditions on the way to `op` are known to contradict each other.
  bool MayRun(mlir::Operation* op) const { return SegmentOf(op).may_run; }

 private:
  struct Segment {
    mlir::Operation* end;  // Null for the last of its block
    const shape::ConstraintGraph* scope;
    bool may_run;
  };

  const Segment& SegmentOf(mlir::Operation* op) const;
  void AddBlock(mlir::Block& block, const shape::ConstraintGraph& outer, bool may_run);
  void AddRegions(mlir::Operation* op, const shape::ConstraintGraph& outer, bool may_run);

  std::deque<shape::ConstraintGraph> scopes_;
  llvm::DenseMap<mlir::Block*, llvm::SmallVector<Segment, 1>> segments_;
};

}  // namespace pliant::ir

#endif  // PLIANT_IR_SHAPE_FACTS_H_
