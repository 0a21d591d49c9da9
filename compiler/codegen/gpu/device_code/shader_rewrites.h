// Rewrites what a kernel for OpenCL may have, and a shader for Vulkan may not.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_REWRITES_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_REWRITES_H_

#include "llvm/IR/Function.h"

namespace pliant::codegen::gpu {

// Leaves no vector of over four lanes, no signed remainder, and only aligned accesses of one i32 to
// shared memory.
void AdaptToShader(llvm::Function& kernel);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_REWRITES_H_
