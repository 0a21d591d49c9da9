// Orders the packed path into phases, of which every other one is a loop over the sequences.
#ifndef PLIANT_COMPILER_PADDING_PROOF_PHASES_H_
#define PLIANT_COMPILER_PADDING_PROOF_PHASES_H_

#include "absl/status/status.h"
#include "compiler/padding/proof/proof.h"

namespace pliant::padding {

inline bool IsLoop(int64_t phase) { return phase % 2 == 1; }

// Sets the phase of each op of `block`. The error is a reason, as for the proof.
absl::Status AssignPhases(mlir::Block& block, Proof& proof);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_PHASES_H_
