#include "compiler/padding/proof/phases.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace pliant::padding {
namespace {

// An op stays in the loop that gives it an operand, unless it needs all the sequences, or is a
// matmul by weights, which they should read together.
int64_t PhaseOf(Operation* op, const Proof& proof) {
  const auto step = proof.steps.find(op);
  const bool needs_sequence = step != proof.steps.end() && step->second.needs_sequence;
  const bool leaves_loops =
      proof.unpacking.contains(op) || (!needs_sequence && mlir::isa<ir::MatmulOp>(op));
  int64_t phase = 0;
  for (Value operand : op->getOperands()) {
    const int64_t made = proof.phases.lookup(operand.getDefiningOp());
    const bool waits =
        IsLoop(made) && (leaves_loops || proof.StepWithPositions(operand) == nullptr);
    phase = std::max(phase, made + (waits ? 1 : 0));
  }
  return needs_sequence && !IsLoop(phase) ? phase + 1 : phase;
}

}  // namespace

absl::Status AssignPhases(mlir::Block& block, Proof& proof) {
  for (Operation& op : block.without_terminator()) {
    const int64_t phase = PhaseOf(&op, proof);
    proof.phases[&op] = phase;
    for (Value operand : op.getOperands()) {
      const Step* step = proof.StepWithPositions(operand);
      if (step == nullptr || Count(step->result, Role::kPosition) == 1 ||
          proof.phases.at(operand.getDefiningOp()) == phase) {
        continue;
      }
      return Refusal(absl::StrCat(ir::OriginOf(&op), " reads the scores of an earlier attention"));
    }
  }
  return absl::OkStatus();
}

}  // namespace pliant::padding
