// The launches that multiply on tensor cores, or with a shader's counterparts. Each matmul in them
// has a FindFastInstruction.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_SCHEDULES_H_
#define PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_SCHEDULES_H_

#include "compiler/codegen/attention.h"
#include "compiler/codegen/gpu/tensor_cores/fragments.h"

namespace pliant::codegen::gpu {

// A block's tile of a matmul, and how its eight warps divide it. Those that are left over, once the
// rows and columns are divided, share the words of each slice.
struct Tiling {
  int64_t rows, columns;
  int64_t words;  // Along K, in each slice of the pipeline
  int64_t stages;
  int64_t row_warps, column_warps;
  int64_t resident_blocks;  // On one unit
};

inline constexpr Tiling kLargeTiling = {128, 128, 16, 3, 2, 4, 2};
inline constexpr Tiling kMediumTiling = {64, 64, 32, 3, 2, 2, 3};
// For a few rows, where the time goes to reading the weights, and every unit should read some.
inline constexpr Tiling kSmallTiling = {16, 16, 128, 3, 1, 1, 3};

void AddTensorMatmul(VersionBuilder& version, const fusion::Section& section, const Tiling& tiling);

// Those that a device for Vulkan may have, as rows for Target::instructions.
std::vector<Instruction> ShaderInstructions();

// With one of those. A block's tile is `bands` squares of kBandSide, one above another.
inline constexpr int64_t kBandSide = 64;
void AddShaderMatmul(VersionBuilder& version, const fusion::Section& section, int64_t bands);

// The rest is attention with an online softmax, in which both matmuls have the same 16-bit
// instruction. The version's guard makes the queries at most `head_size` long.

// Each warp takes 16 queries through all the keys. The scores never leave its registers.
void AddTensorAttention(VersionBuilder& version, const Attention& attention, int64_t head_size);

// The same, but a warp passes over the keys whose weights it can prove to be 0 for all its queries.
void AddSkippingAttention(VersionBuilder& version, const Attention& attention, int64_t head_size);
// For very few queries: the warps of several blocks divide the keys, and a second launch joins what
// they found.
void AddSplitAttention(VersionBuilder& version, const Attention& attention, int64_t head_size);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_SCHEDULES_H_
