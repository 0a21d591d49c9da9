// The schedules of a scratchpad accelerator, which turn operations on whole tensors into loops over
// tiles. schedules.cc says which each kind of kernel gets.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_SCHEDULES_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_SCHEDULES_H_

#include <vector>

#include "compiler/codegen/back_end.h"
#include "compiler/codegen/scratchpad/tiles.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::scratchpad {

std::vector<Schedule> Schedules(const ral::scratchpad::Chip& chip);

// Computes `values`, which have equally many elements.
void SweepValues(Tiles& tiles, mlir::ValueRange values);
void SweepReduction(Tiles& tiles, ir::ReduceOp reduce);
void SweepScan(Tiles& tiles, ir::ScanOp scan);
void SweepAppend(Tiles& tiles, ir::AppendOp append);
// A scatter that replaces is a launch of the first, and then one of the second.
void SweepInputOf(Tiles& tiles, ir::ScatterOp scatter);
void SweepUpdatesOf(Tiles& tiles, ir::ScatterOp scatter);

// A matmul and its epilogue. A convolution is one whose left operand has sliding windows.
void SweepMatmul(Tiles& tiles, const fusion::Section& section);

// Takes a few rows at a time through all the steps, and keeps them in the unified buffer. The
// version's guard makes each row fit a tile.
void SweepStitchedRows(Tiles& tiles, const fusion::RowTiling& tiling);

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_SCHEDULES_H_
