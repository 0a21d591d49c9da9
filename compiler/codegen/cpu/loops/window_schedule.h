// The schedule of pools and depthwise convolutions, with their epilogues.
//
// The lanes run along the innermost axis of the result. Neighbouring windows along the next axis
// form a tile, whose sums are in registers, so each element and weight is loaded once for all of
// them.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_LOOPS_WINDOW_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_LOOPS_WINDOW_SCHEDULE_H_

#include <cstdint>
#include <optional>

#include "compiler/codegen/cpu/version_builder.h"

namespace pliant::codegen::cpu {

// It divides the sizes that images of 224 pixels shrink to, and leaves AVX2 registers for weights.
inline constexpr int64_t kWindowsInTile = 7;

// The axes are those of `reduce`.
struct Sliding {
  mlir::Value reduce;
  int64_t lane_axis;
  int64_t tile_axis;  // Or -1
};

// Absent unless `fusion` reduces windows that this schedule can read without gathers.
std::optional<Sliding> FindSliding(ir::FusionOp fusion, const shape::ConstraintGraph& facts);

// The tile axis must have at least `tile_size` windows.
void AddWindows(VersionBuilder& version, const Sliding& sliding, int64_t tile_size);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_LOOPS_WINDOW_SCHEDULE_H_
