// Values that are computed from accumulators, element for element: those of a matmul, or of a
// reduction of sliding windows.
#ifndef PLIANT_FUSION_EPILOGUE_H_
#define PLIANT_FUSION_EPILOGUE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/indexing.h"

namespace pliant::fusion {

// One matmul of a kernel, and the values that it finishes.
struct Section {
  ir::MatmulOp matmul;
  std::vector<mlir::Value> values;
};

// The matmul whose epilogue computes `value`: null if it reads none, and a refusal unless each of
// its elements reads one element of one matmul, a different one each, leaving none out.
absl::StatusOr<ir::MatmulOp> FindMatmulOf(mlir::Value value, ir::Indexing& indexing);

// The element of an epilogue's `value` that the matmul's element at `index` goes into.
ir::Index EpilogueIndex(ir::MatmulOp matmul, mlir::Value value, const ir::Index& index,
                        const ir::Indexing& indexing);

// The independent sections of a `matmul` fusion, or why it is not a legal one.
absl::StatusOr<std::vector<Section>> FindSections(ir::FusionOp fusion, ir::Indexing& indexing);

// Whether neighbouring columns of a product by weights go to places far apart, so that a
// transposing loop of its own would store them faster.
bool Scatters(const Section& section, ir::Indexing& indexing);

// The reduction of a pool or a depthwise convolution in `fusion`, or null.
ir::ReduceOp FindWindowReduction(ir::FusionOp fusion);

// Whether each result and stage of `fusion` is computed from `reduce`, in its order.
bool HasOnlyEpilogue(ir::FusionOp fusion, ir::ReduceOp reduce);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_EPILOGUE_H_
