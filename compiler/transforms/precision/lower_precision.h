// `lower-precision`: lets the matmuls of a model run in a lower precision than the model has.
#ifndef PLIANT_COMPILER_TRANSFORMS_PRECISION_LOWER_PRECISION_H_
#define PLIANT_COMPILER_TRANSFORMS_PRECISION_LOWER_PRECISION_H_

#include <memory>

#include "ir/ops.h"
#include "mlir/Pass/Pass.h"

namespace pliant::transforms {

struct Lowering {
  // The least that the caller allows. With kFull, each matmul keeps its own precision and weights.
  ir::Precision precision = ir::Precision::kFull;
  // Whether some target has instructions for it. Nothing becomes a bf16 otherwise.
  bool multiplies_bf16 = false;
};

// Rounds or quantises the weights, and marks the matmuls. A computed value that only marked matmuls
// read is then stored as bf16. Run it after relax-arithmetic, and before pack-weights.
std::unique_ptr<mlir::Pass> CreateLowerPrecisionPass(const Lowering& lowering);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_PRECISION_LOWER_PRECISION_H_
