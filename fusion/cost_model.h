// Whether a legal fusion is worth making, in bytes moved and flops repeated.
#ifndef PLIANT_FUSION_COST_MODEL_H_
#define PLIANT_FUSION_COST_MODEL_H_

#include "absl/status/status.h"
#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::fusion {

// Roughly how many vector instructions one vector of `op`'s elements takes.
int64_t InstructionCount(mlir::Operation* op);

// Whether `op` costs nothing wherever it is used, so that each consumer has its own copy. Views and
// sources are free, except for constants with several elements. `op` may be null.
bool IsFree(mlir::Operation* op);

// Whether the right operand of a fusion's `matmul` is a constant matrix, with enough columns for
// threads to divide it by them. How the target lays it out makes no difference.
bool MultipliesByWeights(ir::MatmulOp matmul);

// Finds values that take fewer instructions to compute again than to store and load: a few cheap
// maps over broadcasts, iotas and constant vectors, which read no large tensor of their own size.
// An attention mask that all layers share is one, and so it never takes seq x seq memory.
class RecomputeCosts {
 public:
  // Call it for each op after its producers. An op that is left out counts as being in memory.
  void Add(mlir::Operation* op);
  bool IsCheap(mlir::Operation* op) const { return costs_.contains(op); }

 private:
  llvm::DenseMap<mlir::Operation*, int64_t> costs_;
};

// Whether sharing a kernel spares two independent fusions a second read of `operand`.
bool IsWorthSharing(mlir::Value operand, ir::FusionOp reader, const shape::ConstraintGraph& facts);

// A stitched matmul is divided among threads by rows alone, and each thread keeps all of the right
// operand. That pays only where the tile kept out of memory outgrows the operands.
absl::Status CheckWorthStitching(ir::MatmulOp matmul, const shape::ConstraintGraph& facts);

// A stitch of one row gains nothing by a large result that its reductions do not go over, such as a
// tensor that is scaled by the range of its rows' ranges. As a loop, that is shared among threads.
absl::Status CheckWorthOneRow(ir::FusionOp stitch, const shape::ConstraintGraph& facts);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_COST_MODEL_H_
