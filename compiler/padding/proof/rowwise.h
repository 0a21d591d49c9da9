// The proof that a kernel takes each row by itself, so that the rows of several calls can go
// together.
//
// It follows the same rules as the proof about padding. With no mask, no op may combine rows.
#ifndef PLIANT_COMPILER_PADDING_PROOF_ROWWISE_H_
#define PLIANT_COMPILER_PADDING_PROOF_ROWWISE_H_

#include <optional>
#include <vector>

#include "compiler/padding/proof/layout.h"

namespace pliant::padding {

struct Rowwise {
  // The length is a symbol. The batch is another, or 1.
  Extents extents;
  // For the operands, then the results. Absent for one that has no rows, and so has static dims.
  std::vector<std::optional<Layout>> layouts;
};

// It holds for all sizes, whatever the model's facts.
std::optional<Rowwise> ProveRowwise(ir::FusionOp fusion);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_ROWWISE_H_
