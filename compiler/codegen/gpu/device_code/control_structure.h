// Recovers the nesting of loops and branches that a shader must declare.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_CONTROL_STRUCTURE_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_CONTROL_STRUCTURE_H_

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/Function.h"

namespace pliant::codegen::gpu {

struct Construct {
  llvm::BasicBlock* merge;  // Where control goes on after it. Null if there is no such one block.
  llvm::BasicBlock* latch;  // Null for a branch
};

using Constructs = llvm::DenseMap<const llvm::BasicBlock*, Construct>;

// Adds empty blocks until no two constructs share one, and gives each construct by its header.
//
// The control flow must come from the `scf` dialect, so that each loop has one way out, and its
// loops must be in LLVM's simplified form.
Constructs Structure(llvm::Function& function);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_CONTROL_STRUCTURE_H_
