// The ops of the `pl` dialect, which ops.td describes.
#ifndef PLIANT_IR_OPS_H_
#define PLIANT_IR_OPS_H_

#include <string>

#include "ir/dialect.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "ir/ops.h.inc"

namespace pliant::ir {

// Whether `op` defines symbols, and so ends a segment of its block.
inline bool EndsSegment(mlir::Operation* op) { return mlir::isa<BindOp, IfOp, LoopOp>(op); }

// The one element of a constant that has only one, seen through reshapes and broadcasts; or null.
DataAttr SplatOf(mlir::Value value);

// The location for ops that come from `origin`, such as "node '/Add_1' (Add)", and its inverse.
mlir::Location OriginLocation(mlir::MLIRContext* context, llvm::StringRef origin);
std::string OriginOf(mlir::Operation* op);

}  // namespace pliant::ir

#endif  // PLIANT_IR_OPS_H_
