// A few rows times a right operand that is read where it lies.
//
// With so few rows, packing the operand would cost more than multiplying by it.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_DIRECT_PRODUCT_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_DIRECT_PRODUCT_H_

#include <functional>

#include "compiler/codegen/cpu/matmul/bands.h"

namespace pliant::codegen::cpu {

// Some of the values of a variable.
struct Stretch {
  shape::Expr variable;
  shape::Expr extent;
  mlir::Value first, end;  // The first is a multiple of the lanes.
  int64_t divisor = 1;     // Of end - first
};

struct DirectProduct {
  int64_t rows = 1;  // At most kMostDirectRows
  // Gives a row's element, once `steps.variable` is bound.
  std::function<mlir::Value(int64_t row)> lhs;
  ir::Element rhs;
  Stretch steps, columns;
  // Where the f32 of the first row and the first column go, and the elements from one row to the
  // next. Whole vectors are written.
  mlir::Value sums, row_stride;
  // If set, is called about once for each cache line of `rhs`, with its variables bound.
  std::function<void()> prefetch;
};

inline constexpr int64_t kMostDirectRows = 8;

void EmitDirectProduct(Body& body, const DirectProduct& product);

// Whether the facts allow the next function, and it is the better way.
bool IsDirect(ir::MatmulOp matmul, const shape::ConstraintGraph& facts);

// Multiplies the current matrix's one row by a band, and runs the epilogue.
void EmitDirectProduct(Body& body, Bands& bands, mlir::Value band);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_DIRECT_PRODUCT_H_
