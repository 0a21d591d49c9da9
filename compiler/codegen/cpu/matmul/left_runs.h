// Finds the runs of a u8 left operand whose products with any i8 can be summed in 16 bits.
//
// Weights that are scaled per column have few runs of their own (ir/panels.h), but activations
// after a ReLU are mostly small. Elements that add up to under 256 in one of a column's two sums
// keep that sum within 255 * 128 < 2^15.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_LEFT_RUNS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_LEFT_RUNS_H_

#include "compiler/codegen/cpu/matmul/register_tile.h"

namespace pliant::codegen::cpu {

// Writes a byte for each group of the tile's depth to `tile.lhs_runs`, and up to a vector's lanes
// more. It is the number of groups in a run that starts there in all of the tile's rows.
void MeasureLeftRuns(Builder& b, const ProductForm& form, const TileArguments& tile);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_LEFT_RUNS_H_
