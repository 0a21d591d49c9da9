// The parts of pack-weights that other passes share, or that have a file of their own.
#ifndef PLIANT_COMPILER_TRANSFORMS_PACKING_H_
#define PLIANT_COMPILER_TRANSFORMS_PACKING_H_

#include <cstdint>

#include "compiler/transforms/weight_matrix.h"

namespace pliant::transforms {

// Whether the panels of such a matrix take little more memory than its elements.
bool IsWorthPacking(ir::DType dtype, int64_t rows, int64_t columns);

struct PackedWeights {
  mlir::Value constant;
  // What it was made from. It is of the other signedness if packing changed that.
  const StoredMatrix* elements = nullptr;
};

// A table that has the elements of a packed matrix or of its transpose, as tied embeddings do, and
// that only gathers read, is read from the packed copy.
void ShareTables(ir::ModelOp model, llvm::ArrayRef<PackedWeights> weights);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_PACKING_H_
