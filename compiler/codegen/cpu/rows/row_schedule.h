// The schedules whose lanes run along what a reduction combines.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_SCHEDULE_H_

#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/cpu/version_builder.h"

namespace pliant::codegen::cpu {

// The space over the terms of `reduce` at `index`.
Space ChooseTermSpace(ir::Indexing& indexing, ir::ReduceOp reduce, const ir::Index& index);

// Computes and stores one element of `reduce`. No lanes may be bound.
void EmitRowReduction(Body& body, ir::ReduceOp reduce, const ir::Index& index);

// Each item is one row.
void AddRowReduction(VersionBuilder& version, ir::ReduceOp reduce);

// For few long rows: each item is a block of a row, and a second launch combines the blocks.
void AddSplitRowReduction(VersionBuilder& version, ir::ReduceOp reduce);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_SCHEDULE_H_
