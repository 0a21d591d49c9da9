// Translates kernels from LLVM IR to SPIR-V, an instruction at a time.
//
// LLVM 22's own back end cannot be used in a long-lived process: it keeps the labels of one module
// in a static table, and writes some of them into later modules. It also aborts on what it lacks.
//
// Each function must be a kernel with no stack and no unreachable block, in which only memory
// accesses use vectors, after WidenBooleans.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_WRITERS_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_WRITERS_H_

#include "absl/status/status.h"
#include "llvm/IR/Module.h"
#include "proto/model.pb.h"

namespace pliant::codegen::gpu {

// Sets the object of `code`, and adds the OpenCL extensions that it needs to its features. The
// kernels must have been through ExpandHalfConversions.
absl::Status WriteOpenClSpirv(llvm::Module& kernels, proto::Code& code);

// The same for ral/vulkan/shader_abi.h, with Vulkan's features. The kernels must have been
// through AdaptToShader and LLVM's loop-simplify. Each is written in up to three forms: as it is,
// without f16, and without integers of 8 or 16 bits either.
absl::Status WriteVulkanSpirv(llvm::Module& kernels, proto::Code& code);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_WRITERS_H_
