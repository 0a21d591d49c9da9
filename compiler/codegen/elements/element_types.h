// How each dtype looks in memory and in registers, and the casts among them.
//
// In registers a bool is an i1, and f16 and bf16 are f32, rounded only when stored or cast. An i4
// or a u4 is an i8 with the same value.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_ELEMENT_TYPES_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_ELEMENT_TYPES_H_

#include "compiler/codegen/elements/builder.h"
#include "ir/dialect.h"

namespace pliant::codegen {

mlir::Type MemoryType(Builder& b, ir::DType dtype);
mlir::Type RegisterType(Builder& b, ir::DType dtype);
mlir::Value FromMemory(Builder& b, mlir::Value x, ir::DType dtype);
mlir::Value ToMemory(Builder& b, mlir::Value x, ir::DType dtype);

// An f32 as the bits of a bf16, for an operand of a matmul, in which a denormal may become 0.
mlir::Value NarrowOperand(Builder& b, mlir::Value x);
// The same for an f32 that needs no rounding.
mlir::Value HighHalf(Builder& b, mlir::Value x);

// Drops the precision that a register has beyond its dtype.
mlir::Value RoundTo(Builder& b, mlir::Value x, ir::DType dtype);

mlir::Value EmitCast(Builder& b, mlir::Value x, ir::DType from, ir::DType to);

// The one element of `data`.
mlir::Value EmitConstant(Builder& b, ir::DataAttr data);

// The ends of a numeric dtype's range, which for floats are infinite.
mlir::Value Least(Builder& b, ir::DType dtype);
mlir::Value Greatest(Builder& b, ir::DType dtype);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_ELEMENT_TYPES_H_
