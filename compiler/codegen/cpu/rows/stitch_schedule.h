// The schedules of a `stitch` fusion, whose values pass from step to step through scratch.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ROWS_STITCH_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ROWS_STITCH_SCHEDULE_H_

#include "compiler/codegen/cpu/version_builder.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::cpu {

// A block of scores this tall stays in L2 for lengths in the thousands.
inline constexpr int64_t kStitchedRowsInBlock = 48;

// Without matmuls, as in softmax and the norms. An item is one row.
void AddStitchedRows(VersionBuilder& version, const fusion::RowTiling& tiling);

// With matmuls, as in attention. An item is a block of one matrix's rows, and each thread keeps the
// right operands of the matrix that it is on.
void AddStitchedBlocks(VersionBuilder& version, const fusion::RowTiling& tiling);

// Launches for each of `steps`, which all threads work on, with the values in the workspace. There
// must be no matmul. `splits_rows` is for rows too few to share out, or too long for scratch.
void AddUnstitchedRows(VersionBuilder& version, const fusion::RowTiling& tiling,
                       llvm::ArrayRef<fusion::Step> steps, bool splits_rows);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ROWS_STITCH_SCHEDULE_H_
