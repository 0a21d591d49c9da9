// The schedules of a GPU, and the launches that their variants are made of. schedules.cc says
// which variants each kind of kernel has, and when each is used.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_H_

#include <optional>
#include <vector>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/back_end.h"
#include "compiler/codegen/gpu/block.h"
#include "fusion/epilogue.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::gpu {

// They take no packed weights.
std::vector<Schedule> Schedules();
// For an append or a scatter whose result has the memory of its input.
Offer UpdatesInPlace(const Kernel& kernel);

// For a user's kernel. Its blocks are in shared memory if they fit there.
Offer Programs(const Kernel& kernel);

// ---- The schedules in which threads need nothing of each other, and the transpose.

// A thread computes one element of each of `values`, which have equally many. `given`, if it is one
// of them, is in the workspace already.
void AddLoop(VersionBuilder& version, mlir::ValueRange values, mlir::Value given = {});

// How many elements of the first of `values` fill an aligned access, up to 8.
int LanesFor(mlir::ValueRange values, const Target& target);

// A thread computes LanesFor elements of a line. `extents` are {lines, length}, and the
// version's guard makes the length a multiple of the lanes.
void AddVectorLoop(VersionBuilder& version, mlir::ValueRange values, const shape::Dims& extents);

// A block computes a square tile along `axis`, and writes it along the innermost axis.
void AddTranspose(VersionBuilder& version, mlir::Value value, int64_t axis);

// ---- Scans and sorts.

// Its dims, with 1 on its axis.
shape::Dims LinesOf(ir::ScanOp scan);
// A thread runs along the axis, for one line.
void AddScan(VersionBuilder& version, ir::ScanOp scan);
// A block does.
void AddBlockScan(VersionBuilder& version, ir::ScanOp scan);
// Blocks count the true values in their parts, and a second launch scans each part.
void AddTruePositions(VersionBuilder& version, ir::TruePositionsOp op);
void AddArgSort(VersionBuilder& version, ir::ArgSortOp op);

// ---- Reductions whose terms several threads share.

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

// ---- Updates. Where a scatter's positions repeat, its updates apply in order, as on the CPU.

// Only replaces. Finds each element's last update with atomics, which number them in 32 bits.
void AddScatter(VersionBuilder& version, ir::ScatterOp scatter);
// Sorts the positions, so that one thread makes all the updates of an element.
void AddSortedScatter(VersionBuilder& version, ir::ScatterOp scatter);
void AddAppend(VersionBuilder& version, ir::AppendOp append);
// These two touch only what changes, and keep an undo log.
void AddScatterInPlace(VersionBuilder& version, ir::ScatterOp scatter);
void AddAppendInPlace(VersionBuilder& version, ir::AppendOp append);

// ---- A matmul with its epilogue, which is also how a convolution runs.

// The rows in a block's tile.
inline constexpr int64_t kFewRows = 16;
inline constexpr int64_t kManyRows = 64;

// The extents of the blocks: {matrices, tiles of rows, tiles of columns}.
shape::Dims TilesOf(ir::MatmulOp matmul, int64_t tile_rows, int64_t tile_columns);

// An element of the `matrix`-th matrix of `value`, with new variables for its row and its column.
ir::Index IndexInMatrix(Block& block, mlir::Value value, shape::Expr matrix);

// Stores what the epilogue makes of the matmul's element at `index`, which the emitter knows.
void StoreEpilogue(Block& block, const fusion::Section& section, const ir::Index& index);

// With a multiplication and an addition for each term. tensor_cores/ has the faster way.
void AddMatmul(VersionBuilder& version, const fusion::Section& section, int64_t tile_rows);

// ---- Stitched kernels, other than attention.

// Without matmuls, as in softmax and the norms. `width` threads, a warp or a block, work on each
// row, and pass its stages through shared memory.
void AddStitchedRows(VersionBuilder& version, const fusion::RowTiling& tiling, int64_t width);

// For any stitched kernel at any size: launches for each of `steps`, with the values in the
// workspace.
void AddSteps(VersionBuilder& version, const fusion::RowTiling& tiling,
              llvm::ArrayRef<fusion::Step> steps);

// ---- Attention with an online softmax, whose scores never leave a block at any length.

void AddAttention(VersionBuilder& version, const Attention& attention);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_H_
