// Finds a model's mask, and the widest premise under which its padding is proved to be unused.
#ifndef PLIANT_COMPILER_PADDING_PROOF_SEARCH_H_
#define PLIANT_COMPILER_PADDING_PROOF_SEARCH_H_

#include "compiler/padding/proof/proof.h"

namespace pliant::padding {

// Tries each input as the mask. Without `zeroes_rows`, no output may depend on padding. The error
// is the refusal for the input that got furthest.
//
// The result is a sketch, which takes activations to be small. It says which rows are padding, but
// not that they may be skipped.
absl::StatusOr<Proof> FindMask(ir::ModelOp model, bool zeroes_rows, Constants& constants);

// Repeats the sketch with true bounds on the activations.
absl::StatusOr<Proof> ProvePaddingUnused(ir::ModelOp model, const Proof& sketch,
                                         Constants& constants);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_SEARCH_H_
