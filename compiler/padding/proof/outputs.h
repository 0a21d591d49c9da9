// Which of a model's outputs have a row for each token.
#ifndef PLIANT_COMPILER_PADDING_PROOF_OUTPUTS_H_
#define PLIANT_COMPILER_PADDING_PROOF_OUTPUTS_H_

#include "absl/status/status.h"
#include "compiler/padding/proof/mask_reader.h"
#include "compiler/padding/proof/proof.h"

namespace pliant::padding {

// Appends to the outputs of `proof`, whose steps are complete. The error is a reason, as for the
// proof, that continues the output's name.
absl::Status AddOutput(Value value, MaskReader& reader, Proof& proof);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_OUTPUTS_H_
