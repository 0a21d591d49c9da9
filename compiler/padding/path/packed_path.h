// Builds a copy of a model's ops that computes no padding.
#ifndef PLIANT_COMPILER_PADDING_PATH_PACKED_PATH_H_
#define PLIANT_COMPILER_PADDING_PATH_PACKED_PATH_H_

#include "compiler/padding/path/spans.h"

namespace pliant::padding {

// A step that takes each row by itself runs once over all the tokens. The others run in loops over
// the sequences, each at its own length. `ops` are all but those that both paths share, in order.
// Returns `outputs`, which may hold anything at padding.
llvm::SmallVector<Value> BuildPackedPath(RowBuilder& b, const Proof& proof, const Spans& spans,
                                         llvm::ArrayRef<Operation*> ops, mlir::ValueRange outputs);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PATH_PACKED_PATH_H_
