// Builds the ops that read a call's mask: where each sequence's tokens are, and whether to pack.
#ifndef PLIANT_COMPILER_PADDING_PATH_SPANS_H_
#define PLIANT_COMPILER_PADDING_PATH_SPANS_H_

#include "compiler/padding/path/rows.h"
#include "compiler/padding/proof/proof.h"

namespace pliant::padding {

struct Spans {
  // i64 [batch, 1]: each sequence's first token, and how many it has.
  Value first;
  Value length;
  // A dim: the number of tokens, or all of batch * length if the proof does not cover the call.
  Expr tokens;
};

// Ends with the pl.bind of `tokens`.
Spans FindSpans(RowBuilder& b, const Proof& proof);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PATH_SPANS_H_
