// A matmul with its epilogue, which is also how a convolution runs.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_MATMUL_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_MATMUL_H_

#include "compiler/codegen/gpu/version_builder.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::gpu {

// The rows in a block's tile.
inline constexpr int64_t kFewRows = 16;
inline constexpr int64_t kManyRows = 64;

// The extents of the blocks: {matrices, tiles of rows, tiles of columns}.
shape::Dims TilesOf(ir::MatmulOp matmul, int64_t tile_rows, int64_t tile_columns);

void AddMatmul(VersionBuilder& version, const fusion::Section& section, int64_t tile_rows);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_MATMUL_H_
