// The schedules of a `stitch` fusion, whose values pass from step to step through scratch.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_STITCH_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_STITCH_SCHEDULE_H_

#include "compiler/codegen/cpu/version_builder.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::cpu {

// Without matmuls, as in softmax and the norms. An item is one row.
void AddStitchedRows(VersionBuilder& version, const fusion::RowTiling& tiling);

// With matmuls, as in attention. An item is a block of one matrix's rows, and each thread keeps the
// right operands of the matrix that it is on.
void AddStitchedBlocks(VersionBuilder& version, const fusion::RowTiling& tiling);

// For rows too few to share out, or too long for scratch: launches for each step, which all
// threads work on, with the values in the workspace. There must be no matmul.
void AddUnstitchedRows(VersionBuilder& version, const fusion::RowTiling& tiling);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_STITCH_SCHEDULE_H_
