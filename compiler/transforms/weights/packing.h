// The parts of pack-weights that other passes share, or that have a file of their own.
#ifndef PLIANT_COMPILER_TRANSFORMS_WEIGHTS_PACKING_H_
#define PLIANT_COMPILER_TRANSFORMS_WEIGHTS_PACKING_H_

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/transforms/weights/weight_matrix.h"

namespace pliant::transforms {

// For pl.matmul's `runs` and `block`.
struct Runs {
  int64_t panels = 0, groups = 0;
  std::string lengths;  // [panels, groups]
  int64_t usual_rows = 0;
  bool needs_small_lhs = false;
};

// Of a matrix of i8. Absent if too few of its runs are long enough to gain anything, and no
// `small_lhs` makes up for that.
std::optional<Runs> FindRuns(const StoredMatrix& matrix, bool small_lhs);

struct PackedWeights {
  mlir::Value constant;
  // What it was made from. It is of the other signedness if packing changed that.
  const StoredMatrix* elements = nullptr;
};

// A table that has the elements of a packed matrix or of its transpose, as tied embeddings do, and
// that only gathers read, is read from the packed copy.
void ShareTables(ir::ModelOp model, llvm::ArrayRef<PackedWeights> weights);

struct PackedScales {
  mlir::Value panels;
  // The same elements, with all the blocks of each column together.
  ir::DataAttr source;
};

// What else reads such scales, as the gather from a tied table does, reads the panels.
void ShareScales(ir::ModelOp model, llvm::ArrayRef<PackedScales> all);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_WEIGHTS_PACKING_H_
