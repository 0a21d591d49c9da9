// The arithmetic of maps and reductions, on values in registers.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_ARITHMETIC_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_ARITHMETIC_H_

#include "compiler/codegen/elements/builder.h"
#include "ir/ops.h"

namespace pliant::codegen {

// Never traps: a zero integer divisor gives an arbitrary value, and is the caller's to report.
mlir::Value EmitMap(Builder& b, ir::MapOp map, mlir::ValueRange operands);

// Integer division that rounds toward negative infinity, and its remainder. Neither traps.
mlir::Value EmitFloorDiv(Builder& b, mlir::Value x, mlir::Value y);
mlir::Value EmitFloorMod(Builder& b, mlir::Value x, mlir::Value y);

struct Reducer {
  ir::ReduceKind kind;
  ir::DType dtype;

  mlir::Value Identity(Builder& b) const;
  mlir::Value Combine(Builder& b, mlir::Value x, mlir::Value y) const;
  mlir::Value CombineLanes(Builder& b, mlir::Value x) const;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_ARITHMETIC_H_
