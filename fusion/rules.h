// When two fusions may become one. Each rule gives the merge, or a refusal with a printable reason.
//
// `first` comes before `second` in the model, and `facts` holds for both.
#ifndef PLIANT_FUSION_RULES_H_
#define PLIANT_FUSION_RULES_H_

#include "fusion/merge.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::fusion {

using Rule = absl::StatusOr<Merge> (*)(ir::FusionOp first, ir::FusionOp second,
                                       const shape::ConstraintGraph& facts);

// Two loops over as many elements become one loop with several outputs.
absl::StatusOr<Merge> ShareLoop(ir::FusionOp first, ir::FusionOp second,
                                const shape::ConstraintGraph& facts);

// A matmul takes a loop as its epilogue.
absl::StatusOr<Merge> TakeEpilogue(ir::FusionOp first, ir::FusionOp second,
                                   const shape::ConstraintGraph& facts);

// Independent matmuls with the same left operand, or of equal shape, become sections of one kernel.
absl::StatusOr<Merge> CombineMatmuls(ir::FusionOp first, ir::FusionOp second,
                                     const shape::ConstraintGraph& facts);

// Groups over the same rows pass tiles to each other through scratch.
absl::StatusOr<Merge> Stitch(ir::FusionOp first, ir::FusionOp second,
                             const shape::ConstraintGraph& facts);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_RULES_H_
