// Reductions whose terms several threads share.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_REDUCE_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_REDUCE_H_

#include "compiler/codegen/gpu/version_builder.h"

namespace pliant::codegen::gpu {

// Who computes each result.
enum class Sharing {
  kWarp,     // Its threads lie along the terms, as suits a row.
  kBlock,    // Likewise
  kColumns,  // A thread of each warp. A warp's threads lie across the results.
};

void AddReduction(VersionBuilder& version, ir::ReduceOp reduce, Sharing sharing);

// For few results with many terms: blocks combine parts of the terms, and a second launch the
// parts.
void AddTwoStageReduction(VersionBuilder& version, ir::ReduceOp reduce, Sharing sharing);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_REDUCE_H_
