// The proof that a model's rows at padding reach its other rows only through weights of exactly 0.
#ifndef PLIANT_COMPILER_PADDING_PROOF_PROOF_H_
#define PLIANT_COMPILER_PADDING_PROOF_PROOF_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/padding/proof/layout.h"
#include "compiler/padding/proof/steps.h"
#include "compiler/padding/ranges/ranges.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::padding {

// What one attempt at the proof takes as given.
struct Guess {
  Mask mask;
  // Whether the rows of a matmul by weights run over the batch within each position.
  bool is_time_major = false;
  // Whether outputs may have rows for padding, which become zero.
  bool zeroes_rows = false;
  Rigor rigor = Rigor::kHopeful;
  double input_limit = 1;
  // Under a causal mask of -inf, a padded query sees no key and is NaN, unless this holds.
  bool starts_with_token = false;
};

// It holds for a call in which each sequence's tokens are one run, which has all of `positions`,
// in which `Picks()` read only tokens, and in which `limited` are within the limit on inputs.
struct Proof {
  Guess guess;
  // The first of these are matmuls by weights. The ops before those are left as they are.
  llvm::DenseMap<Operation*, Step> steps;
  // Ops that run unchanged, on an input that is unpacked with zeros at padding: reductions whose
  // input has those zeros anyway, and gathers of rows, whose indices depend on no step.
  llvm::SetVector<Operation*> unpacking;
  llvm::DenseMap<Operation*, int64_t> phases;
  shape::Dims positions;
  // The float inputs on which the bounds rest. For a table, these are the rows that are gathered.
  llvm::SetVector<Value> limited;
  // For each output with a row for each token, its layout.
  std::vector<std::optional<Layout>> outputs;

  const Mask& mask() const { return guess.mask; }
  // The step of a value that has padding, or null.
  const Step* StepWithPositions(Value value) const;
  llvm::SmallVector<ir::GatherOp> Picks() const;
};

// A model that has no control flow, and what all the attempts share.
struct Problem {
  ir::ModelOp model;
  const shape::ConstraintGraph& facts;
  Constants& constants;
};

struct Attempt {
  absl::StatusOr<Proof> proof;
  // How far it got: the ops that were found to ignore padding, and the steps.
  std::pair<int64_t, int64_t> progress;
};

Attempt Prove(const Problem& problem, const Guess& guess);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_PROOF_H_
