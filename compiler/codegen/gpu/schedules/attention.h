// Attention with an online softmax, whose scores never leave a block at any length.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_ATTENTION_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_ATTENTION_H_

#include <optional>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/gpu/version_builder.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::gpu {

void AddAttention(VersionBuilder& version, const Attention& attention);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_ATTENTION_H_
