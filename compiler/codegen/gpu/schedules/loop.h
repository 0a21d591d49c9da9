// The schedules in which threads need nothing of each other, and the transpose.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LOOP_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LOOP_H_

#include "compiler/codegen/gpu/version_builder.h"

namespace pliant::codegen::gpu {

// A thread computes one element of each of `values`, which have equally many. `given`, if it is one
// of them, is in the workspace already.
void AddLoop(VersionBuilder& version, mlir::ValueRange values, mlir::Value given = {});

// How many elements of the first of `values` fill a 128-bit access, up to 8.
int LanesFor(mlir::ValueRange values);

// A thread computes LanesFor(values) elements of a line. `extents` are {lines, length}, and the
// version's guard makes the length a multiple of the lanes.
void AddVectorLoop(VersionBuilder& version, mlir::ValueRange values, const shape::Dims& extents);

// A block computes a square tile along `axis`, and writes it along the innermost axis.
void AddTranspose(VersionBuilder& version, mlir::Value value, int64_t axis);

// A thread runs along the axis, for one line.
void AddScan(VersionBuilder& version, ir::ScanOp scan);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LOOP_H_
