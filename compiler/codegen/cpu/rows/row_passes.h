// Computes the steps of a stitched kernel for one row, in as few passes over it as it can.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_PASSES_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_PASSES_H_

#include "compiler/codegen/version_builder.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::cpu {

// `steps` has no matmul. `row` is bound, and has a coordinate for each of `tiling.rows`. A value
// with one element in each row stays in a register for the later steps, besides being stored.
void EmitRowPasses(Body& body, const fusion::RowTiling& tiling, llvm::ArrayRef<fusion::Step> steps,
                   const ir::Index& row);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_PASSES_H_
