// The schedules of a CPU, and the launches that their variants are made of. schedules.cc says
// which variants each kind of kernel has, and when each is used.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_SCHEDULES_H_
#define PLIANT_COMPILER_CODEGEN_CPU_SCHEDULES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/back_end.h"
#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/version_builder.h"
#include "fusion/epilogue.h"
#include "fusion/row_tiling.h"

namespace pliant::codegen::cpu {

std::vector<Schedule> Schedules();

// ---- The schedules whose lanes run along the results: loop, column reduction and scan.

// Computes `values`, which have the same number of elements, in one loop. If `strided`, the lanes
// run over as many dims as they can, even where that takes gathers.
void AddLoop(VersionBuilder& version, mlir::ValueRange values, bool strided = false);

void AddScan(VersionBuilder& version, ir::ScanOp scan);

// ---- The schedule of pools and depthwise convolutions, with their epilogues.
//
// The lanes run along the innermost axis of the result. Neighbouring windows along the next axis
// form a tile, whose sums are in registers, so each element and weight is loaded once for all of
// them.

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

// ---- The schedules whose lanes run along what a reduction combines.

// The space over the terms of `reduce` at `index`.
Space ChooseTermSpace(ir::Indexing& indexing, ir::ReduceOp reduce, const ir::Index& index);

// Computes and stores one element of `reduce`. No lanes may be bound.
void EmitRowReduction(Body& body, ir::ReduceOp reduce, const ir::Index& index);

// Each item is one row.
void AddRowReduction(VersionBuilder& version, ir::ReduceOp reduce);

// For few long rows: each item is a block of a row, and a second launch combines the blocks.
void AddSplitRowReduction(VersionBuilder& version, ir::ReduceOp reduce);

// ---- The schedule of a `matmul` fusion. An item is a slice of a block of rows times a band of one
// section's columns.

// `prefetches` is how many cache lines of weights an iteration of the innermost loop fetches ahead.
// The fewer rows share a band, the more it takes to have the next one in time.
void AddMatmul(VersionBuilder& version, llvm::ArrayRef<fusion::Section> sections, int prefetches);

// ---- The schedules of a `stitch` fusion, whose values pass from step to step through scratch.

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

// ---- The schedules of attention, with an online softmax. Neither computes the earlier steps.

// Whether the two below can compute it.
bool HasOnlineSoftmax(const Attention& attention, const Target& target);

// An item is a block of one matrix's rows, which goes through its visible keys a chunk at a time.
// Each thread keeps the keys and values of the matrix that it is on.
void AddAttentionBlocks(VersionBuilder& version, const Attention& attention,
                        const shape::Dims& rows);

// For one row in each matrix, as for a decoder's next token. An item is a chunk of the keys and
// values that several heads share, which it reads once and in place. A second launch joins the
// chunks.
void AddSingleQueries(VersionBuilder& version, const Attention& attention, const shape::Dims& rows);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_SCHEDULES_H_
