// Copies of a matmul's left operand, for an instruction that cannot read it where it lies.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_LEFT_ROWS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_LEFT_ROWS_H_

#include "compiler/codegen/cpu/matmul/instructions.h"
#include "compiler/codegen/version_builder.h"

namespace pliant::codegen::cpu {

// How many of the left operand's columns are evenly spaced, as in fusion::LhsAccess.
shape::Expr RunLength(ir::MatmulOp matmul, ir::Indexing& indexing);

// Whether the left operand has the instruction's type, and lies in whole granules.
bool IsReadInPlace(ir::MatmulOp matmul, const ProductForm& form, ir::Indexing& indexing);

// A copied row has its elements in the instruction's type, with zeros up to `depth`. If they are
// rounded to integers, two f32 for each block follow:
//
//   | elements | scales | offsets |      x[k] is about elements[k] * scale,
//                                        and offset is minus the sum of the block's elements.
struct LeftRow {
  LeftRow(ir::MatmulOp matmul, const ProductForm& form);

  shape::Expr depth;
  // In bytes from the row's start.
  shape::Expr scales, offsets, end;
};

// Writes such rows.
class LeftRowWriter {
 public:
  // May reserve scratch.
  LeftRowWriter(Body& body, ir::MatmulOp matmul, const ProductForm& form);

  // `row` has a coordinate for each axis but the last.
  void Write(ir::Index row, mlir::Value destination);

 private:
  void Copy(ir::Index row, ir::DType dtype, mlir::Value destination);

  Body& body_;
  ir::MatmulOp matmul_;
  const ProductForm form_;
  const LeftRow layout_;
  mlir::Value floats_;
};

// `x`, of dtype `from` and in its register type, as memory of dtype `to` holds it. It rounds only
// to bf16, as an operand of a matmul may.
mlir::Value ToOperand(Builder& b, mlir::Value x, ir::DType from, ir::DType to);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_LEFT_ROWS_H_
