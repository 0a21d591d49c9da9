// Rewrites what a kernel for OpenCL may have, and a shader for Vulkan may not.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_REWRITES_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_REWRITES_H_

#include "llvm/IR/Function.h"

namespace pliant::codegen::gpu {

// Leaves no vector of over four lanes, no signed remainder, and only aligned accesses of one i32 to
// shared memory.
void AdaptToShader(llvm::Function& kernel);

// These two are for a device that lacks a feature. They follow LLVM's passes, and keep the blocks.

// Leaves no f16.
void AvoidHalves(llvm::Function& kernel);
// Leaves integers of 8 and 16 bits only in phis, in selects and in casts from and to i32 that lose
// no bit. They can then be held in words, whose upper bits are 0.
void WidenNarrowIntegers(llvm::Function& kernel);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_REWRITES_H_
