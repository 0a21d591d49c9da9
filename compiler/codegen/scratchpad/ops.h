// The `sp` dialect. ops.td describes it.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_OPS_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_OPS_H_

#include <optional>
#include <string>

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

// clang-format off
#include "compiler/codegen/scratchpad/dialect.h.inc"
#include "compiler/codegen/scratchpad/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/codegen/scratchpad/types.h.inc"
#define GET_OP_CLASSES
#include "compiler/codegen/scratchpad/ops.h.inc"
// clang-format on

namespace pliant::codegen::scratchpad {

inline bool IsWork(mlir::Operation* op) { return mlir::isa<DmaOp, MatmulOp, VectorOp>(op); }
// These three take such an op.
std::string MnemonicOf(mlir::Operation* work);
Queue QueueOf(mlir::Operation* work);
// Null if it writes none.
ViewOp WrittenBy(mlir::Operation* work);

// The buffer of `memory`, which may be one of its slots. Null for memory on the device.
BufferOp BufferOf(mlir::Value memory);

// The ops that work on the buffer through any view.
llvm::SmallVector<mlir::Operation*> WorkOn(BufferOp buffer);
// Whether they are in several queues.
bool IsShared(BufferOp buffer);

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_OPS_H_
