// Making one fusion out of two.
#ifndef PLIANT_FUSION_MERGE_H_
#define PLIANT_FUSION_MERGE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "fusion/proofs.h"
#include "ir/ops.h"
#include "mlir/IR/OwningOpRef.h"

namespace pliant::fusion {

// The fusion that two would become, built aside so that it can be examined and dropped.
class Merge {
 public:
  // `first` comes before `second`. In a `stitch`, what passes between them becomes a stage.
  // Refuses if control flow separates them, if the result would be huge, or if it would make a
  // cycle.
  static absl::StatusOr<Merge> Propose(ir::FusionOp first, ir::FusionOp second,
                                       ir::FusionKind kind);

  ir::FusionOp merged() const { return merged_.get(); }

  // What the rule has proved about merged().
  Proof& proof() { return proof_; }

  // Replaces the two, in the model and in `proofs`. The model must not have changed since Propose.
  ir::FusionOp Commit(Proofs& proofs) &&;

 private:
  Merge(ir::FusionOp first, ir::FusionOp second) : first_(first), second_(second) {}

  absl::Status FindDependents();
  void Build(ir::FusionKind kind);

  ir::FusionOp first_;
  ir::FusionOp second_;
  // The ops between the two that need the first, and so must follow the merged one.
  std::vector<mlir::Operation*> dependents_;
  std::vector<mlir::Value> replaced_;
  mlir::OwningOpRef<ir::FusionOp> merged_;
  Proof proof_;
};

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_MERGE_H_
