// One row times a band of a right operand that is read where it lies. With one row, packing the
// operand would cost more than multiplying by it.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_DIRECT_PRODUCT_H_
#define PLIANT_COMPILER_CODEGEN_CPU_DIRECT_PRODUCT_H_

#include "compiler/codegen/cpu/bands.h"

namespace pliant::codegen::cpu {

// Whether the facts allow EmitDirectProduct, and it is the better way.
bool IsDirect(ir::MatmulOp matmul, const shape::ConstraintGraph& facts);

// Multiplies the current matrix's row by a band, and runs the epilogue.
void EmitDirectProduct(Body& body, Bands& bands, mlir::Value band);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_DIRECT_PRODUCT_H_
