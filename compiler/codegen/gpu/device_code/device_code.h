// Lowers generated kernels to PTX or SPIR-V.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_DEVICE_CODE_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_DEVICE_CODE_H_

#include "absl/status/statusor.h"
#include "compiler/codegen/kernel.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant::codegen::gpu {

// The steps in which one form of device code differs from another.
struct Flavour;
extern const Flavour kPtx;
extern const Flavour kOpenClSpirv;
extern const Flavour kVulkanSpirv;

// LLVM's numbers, on every target.
inline constexpr unsigned kGlobalMemory = 1;
inline constexpr unsigned kSharedMemory = 3;

// An attribute of each kernel: how many of its blocks a unit must have the registers for, in
// decimal.
inline constexpr const char* kResidentBlocks = "pliant.resident_blocks";

// `module` holds llvm.func ops of what a Builder emits, with gpu.thread_id, gpu.block_id,
// gpu.subgroup_size, gpu.barrier and gpu.shuffle. Each that is exported is a kernel, with the
// parameters that ral/gpu_kernel_abi.h lists for SPIR-V; the others are inlined. Sets the object of
// `code`.
absl::Status CompileToDeviceCode(mlir::ModuleOp module, const Flavour& flavour, const Dump& dump,
                                 proto::Code& code);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_DEVICE_CODE_H_
