// The three stages of fusion, as passes on pl.model. Each merges the groups of the one before.
//
// After the first, every primitive is in a pl.fusion, except for constants, the library ops
// (arg_sort, scatter and true_positions), and reshapes, which then only rename memory.
#ifndef PLIANT_FUSION_PASSES_H_
#define PLIANT_FUSION_PASSES_H_

#include <functional>
#include <memory>
#include <string>

#include "fusion/proofs.h"
#include "ir/ops.h"
#include "mlir/Pass/Pass.h"

namespace pliant::fusion {

enum class Level { kNone, kElementwise, kCompute, kStitch };

// The pass of one stage: `fuse-elementwise`, `fuse-compute` or `fuse-stitch`. For kNone it is
// `fuse-none`, which takes the place of all three, and makes a kernel of each primitive with only
// broadcasts and scalars folded in. If not null, `proofs` gets those of the fusions that it forms.
std::unique_ptr<mlir::Pass> CreatePass(Level stage, Proofs* proofs = nullptr);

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
