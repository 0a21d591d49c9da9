// The GPU back ends. They share their schedules, and differ in their target and in their flavour of
// device code.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_BACK_END_H_
#define PLIANT_COMPILER_CODEGEN_GPU_BACK_END_H_

#include "compiler/codegen/back_end.h"
#include "compiler/compile.h"

namespace pliant::codegen::gpu {

absl::StatusOr<BackEnds> CreateCudaBackEnd(const CompileOptions& options);
absl::StatusOr<BackEnds> CreateOpenClBackEnd(const CompileOptions& options);
absl::StatusOr<BackEnds> CreateVulkanBackEnd(const CompileOptions& options);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_BACK_END_H_
