// Stitched kernels, other than attention.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_STITCH_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_STITCH_H_

#include "compiler/codegen/gpu/version_builder.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::gpu {

// Without matmuls, as in softmax and the norms. `width` threads, a warp or a block, work on each
// row, and pass its stages through shared memory.
void AddStitchedRows(VersionBuilder& version, const fusion::RowTiling& tiling, int64_t width);

// For any stitched kernel at any size: launches for each of `steps`, with the values in the
// workspace.
void AddSteps(VersionBuilder& version, const fusion::RowTiling& tiling,
              llvm::ArrayRef<fusion::Step> steps);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_STITCH_H_
