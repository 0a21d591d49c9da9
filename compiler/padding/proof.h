// The proof that a model's rows at padding reach its other rows only through weights of exactly 0.
#ifndef PLIANT_COMPILER_PADDING_PROOF_H_
#define PLIANT_COMPILER_PADDING_PROOF_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/padding/layout.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::padding {

// An op that need only be computed at tokens.
struct Step {
  Layout result;
  // Absent for an operand that is used whole, as weights are.
  std::vector<std::optional<Layout>> operands;
  // Whether it relates a sequence's rows to each other. If not, it takes each row by itself.
  bool needs_sequence = false;

  // Whether its result has padding. If not, the result is whole and exact.
  bool has_positions() const { return Count(result, Role::kPosition) > 0; }
};

// It holds for a call in which each sequence's tokens are one run, which has all of `positions`,
// and in which `Picks()` read only tokens.
struct Proof {
  Mask mask;
  // The first of these are matmuls by weights. The ops before those are left as they are.
  llvm::DenseMap<mlir::Operation*, Step> steps;
  // Ops that run unchanged, on an input that is unpacked with zeros at padding: reductions whose
  // input has those zeros anyway, and gathers of rows, whose indices depend on no step.
  llvm::SetVector<mlir::Operation*> unpacking;
  llvm::DenseMap<mlir::Operation*, int64_t> phases;
  shape::Dims positions;
  // For each output with a row for each token, its layout.
  std::vector<std::optional<Layout>> outputs;

  // The step of a value that has padding, or null.
  const Step* StepWithPositions(mlir::Value value) const;
  llvm::SmallVector<ir::GatherOp> Picks() const;
};

// Why padding cannot be skipped, as a phrase.
inline absl::Status Refusal(absl::string_view reason) {
  return absl::FailedPreconditionError(reason);
}

// Tries each input as the mask. Without `zeroes_rows`, no output may depend on padding. The error
// is the refusal for the input that got furthest.
absl::StatusOr<Proof> ProvePaddingUnused(ir::ModelOp model, bool zeroes_rows);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_H_
