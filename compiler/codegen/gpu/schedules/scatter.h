// A scatter that replaces elements. Where positions repeat, the last update wins, as on the CPU.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_SCATTER_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_SCATTER_H_

#include "compiler/codegen/gpu/version_builder.h"

namespace pliant::codegen::gpu {

// Finds each element's last update with atomics, which number the updates in 32 bits.
void AddScatter(VersionBuilder& version, ir::ScatterOp scatter);

// One thread makes the updates, however many they are.
void AddSerialScatter(VersionBuilder& version, ir::ScatterOp scatter);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_SCATTER_H_
