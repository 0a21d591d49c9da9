// The three stages of fusion, as passes on pl.model. Each merges the groups of the one before.
//
// After the first, every primitive is in a pl.fusion, except for constants, the library ops
// (arg_sort, scatter and true_positions), and reshapes, which then only rename memory.
#ifndef PLIANT_FUSION_PASSES_H_
#define PLIANT_FUSION_PASSES_H_

#include <functional>
#include <memory>
#include <string>

#include "ir/ops.h"
#include "mlir/Pass/Pass.h"

namespace pliant::fusion {

enum class Level { kNone, kElementwise, kCompute, kStitch };

// `fuse-none`: a kernel for each primitive, with only broadcasts and scalars folded in.
std::unique_ptr<mlir::Pass> CreateUnfusedPass();
// `fuse-elementwise`, which takes the place of `fuse-none`.
std::unique_ptr<mlir::Pass> CreateElementwisePass();
// `fuse-compute`
std::unique_ptr<mlir::Pass> CreateComputePass();
// `fuse-stitch`
std::unique_ptr<mlir::Pass> CreateStitchPass();

// Why two kernels, one of which reads the other's result, stay apart.
struct Explanation {
  ir::FusionOp producer;
  ir::FusionOp consumer;
  std::string reason;
};

// For a model that was fused up to `level`.
std::vector<Explanation> Explain(ir::ModelOp model, Level level);

// Makes the passes known by name, with `print-fusion-refusals`, which reports Explain as remarks.
void RegisterPasses();

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_PASSES_H_
