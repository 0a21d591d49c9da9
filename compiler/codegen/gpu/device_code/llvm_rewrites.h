// Rewrites of a GPU kernel's LLVM IR that LLVM's own passes lack, or do in ways that SPIR-V cannot
// express.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_LLVM_REWRITES_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_LLVM_REWRITES_H_

#include "llvm/IR/Function.h"

namespace pliant::codegen::gpu {

// Replaces each instruction for which `rewrite` gives a value. It may split blocks.
void Rewrite(llvm::Function& function,
             llvm::function_ref<llvm::Value*(llvm::Instruction&)> rewrite);

// Spells out masked accesses, gathers, scatters and reductions of masks lane by lane, and drops
// arithmetic fences. LLVM's passes would pack a mask into an integer of a few bits.
void ExpandLaneIntrinsics(llvm::Function& function);

// Computes in 32 bits the sums and products of which only the low 32 bits are used. For scalars.
void NarrowTruncatedArithmetic(llvm::Function& function);

// SPIR-V's booleans have no order, arithmetic, size or casts, so those go through bytes and
// selects. For scalars.
void WidenBooleans(llvm::Function& function);

// Converts between f32 and f16 with integer arithmetic, since many OpenCL devices have no f16 type.
// For scalars. It leaves pairs of bit casts that cancel.
void ExpandHalfConversions(llvm::Function& function);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_LLVM_REWRITES_H_
