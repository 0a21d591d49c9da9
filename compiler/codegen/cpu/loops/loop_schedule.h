// The schedules whose lanes run along the results: loop, column reduction and scan.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_LOOPS_LOOP_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_LOOPS_LOOP_SCHEDULE_H_

#include "compiler/codegen/cpu/version_builder.h"

namespace pliant::codegen::cpu {

// Computes `values`, which have the same number of elements, in one loop. If `strided`, the lanes
// run over as many dims as they can, even where that takes gathers.
void AddLoop(VersionBuilder& version, mlir::ValueRange values, bool strided = false);

void AddScan(VersionBuilder& version, ir::ScanOp scan);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_LOOPS_LOOP_SCHEDULE_H_
