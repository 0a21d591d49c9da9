// Attention with an online softmax, whose scores never leave a block at any length.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_ATTENTION_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_GPU_ATTENTION_SCHEDULE_H_

#include <optional>

#include "compiler/codegen/gpu/version_builder.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::gpu {

// A stitched kernel that is a matmul, the softmax of its epilogue, and a matmul by that.
struct Attention {
  // Which rows the graph replaces by zeros.
  enum class Zeroed { kNone, kFullyMasked, kNan };

  // Those before the first matmul, such as a rotation of the queries, are not part of it.
  size_t earlier_steps = 0;
  ir::MatmulOp first;
  mlir::Value scores;
  Zeroed zeroed = Zeroed::kNone;
  fusion::Section second;
};

std::optional<Attention> FindAttention(const fusion::RowTiling& tiling, ir::Indexing& indexing);

void AddAttention(VersionBuilder& version, const Attention& attention);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_ATTENTION_SCHEDULE_H_
