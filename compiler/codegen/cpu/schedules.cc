#include "compiler/codegen/cpu/schedules.h"

#include <algorithm>
#include <optional>

#include "compiler/codegen/cpu/loops/transpose.h"
#include "compiler/codegen/cpu/programs.h"
#include "compiler/codegen/elements/interleaving.h"
#include "compiler/codegen/library_calls.h"

namespace pliant::codegen::cpu {
namespace {

using ir::FusionKind;
using shape::And;
using shape::Expr;
using shape::LessEqual;

// Fewer rows than this cannot keep a large machine's threads busy.
constexpr int64_t kFewRows = 32;
// A row this long repays a launch of its own,
constexpr int64_t kLongRow = 32768;
// and one this long no longer fits in L2.
constexpr int64_t kHugeRow = 262144;

Expr AreFewAndLong(Expr rows, Expr length) {
  return And(LessEqual(rows, kFewRows), LessEqual(kLongRow, length));
}

auto Loop(mlir::ValueRange values, bool strided = false) {
  return [=](VersionBuilder& v) { AddLoop(v, values, strided); };
}

Offer Windows(const Kernel& kernel) {
  const std::optional<Sliding> sliding = FindSliding(kernel.fusion, kernel.indexing.facts());
  if (!sliding) return {};
  const auto in_tiles = [&](int64_t size) {
    return [=](VersionBuilder& v) { AddWindows(v, *sliding, size); };
  };
  const Variant single = {"windows", in_tiles(1)};
  if (sliding->tile_axis < 0) return {single};
  const Expr count = ir::DimsOf(sliding->reduce)[sliding->tile_axis];
  const int64_t size =
      std::clamp<int64_t>(count.constant().value_or(kWindowsInTile), 1, kWindowsInTile);
  return {{"tiles of windows", in_tiles(size), LessEqual(size, count)}, single};
}

Offer Loops(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kLoop)) return {};
  const mlir::ValueRange values = kernel.results();
  const Variant plain = {"loop", Loop(values)};
  const std::optional<Transposition> found = FindTransposition(kernel.fusion, kernel.indexing);
  if (!found) return {plain};
  return {{"transpose", [=](VersionBuilder& v) { AddTranspose(v, values[0], *found); }}, plain};
}

Offer Reductions(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kReduce)) return {};
  const ir::ReduceOp reduce = AsRowReduction(kernel.results()[0]);
  if (!reduce) return {{"columns", Loop(kernel.results())}};
  const Expr rows = ir::TypeOf(kernel.results()[0]).elementCount();
  const Expr length = kernel.indexing.Product(ir::ReducedDims(reduce));
  const int64_t lanes = kernel.target.lanes;
  return {{.name = "few long rows",
           .build = [=](VersionBuilder& v) { AddSplitRowReduction(v, reduce); },
           .preference = AreFewAndLong(rows, length)},
          {.name = "many short rows",
           .build = Loop(kernel.results(), /*strided=*/true),
           .preference = And(LessEqual(length, lanes / 2), LessEqual(lanes, rows))},
          {"rows", [=](VersionBuilder& v) { AddRowReduction(v, reduce); }}};
}

Offer Scans(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kScan)) return {};
  auto scan = kernel.results()[0].getDefiningOp<ir::ScanOp>();
  return {{"scan", [=](VersionBuilder& v) { AddScan(v, scan); }}};
}

Offer Matmuls(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kMatmul)) return {};
  ir::MatmulOp matmul = kernel.proof.sections.front().matmul;
  const Expr rows = ir::DimsOf(matmul).drop_back().back();
  const auto prefetching = [&](int lines) {
    return [&, lines](VersionBuilder& v) { AddMatmul(v, kernel.proof.sections, lines); };
  };
  const Variant one_row = {"one row", prefetching(16), shape::Equal(rows, 1)};
  if (!matmul.getPacked()) return {one_row, {"any rows", prefetching(4)}};
  return {one_row,
          {"few rows", prefetching(8), LessEqual(rows, 3 * kernel.target.tile_rows)},
          {"many rows", prefetching(4)}};
}

Offer OnlineSoftmax(const Kernel& kernel) {
  const fusion::RowTiling& tiling = kernel.proof.tiling;
  if (!tiling.has_matmul()) return {};
  const std::optional<Attention> attention = FindAttention(tiling, kernel.indexing);
  if (!attention || !HasOnlineSoftmax(*attention, kernel.target)) return {};
  const auto by = [&](decltype(&AddSingleQueries) schedule) {
    return [=, &tiling](VersionBuilder& v) {
      AddUnstitchedRows(v, tiling,
                        llvm::ArrayRef(tiling.steps).take_front(attention->earlier_steps),
                        /*splits_rows=*/false);
      schedule(v, *attention, tiling.rows);
    };
  };
  return {{"one row", by(AddSingleQueries), shape::Equal(tiling.rows[1], 1)},
          {"online softmax", by(AddAttentionBlocks)}};
}

Offer StitchedRows(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kStitch)) return {};
  const fusion::RowTiling& tiling = kernel.proof.tiling;
  if (tiling.has_matmul()) {
    const auto blocks = [&](VersionBuilder& v) { AddStitchedBlocks(v, tiling); };
    return {{"one row", blocks, shape::Equal(tiling.rows[1], 1)}, {"row blocks", blocks}};
  }
  const Expr length = LongestRow(tiling, kernel.indexing);
  // Each lane then takes a row of its own, and computes its reductions where they are read.
  if (length.constant() && length.constant() <= kMostInterleaved && kernel.results().size() == 1 &&
      kernel.indexing.facts().RangeOf(tiling.rows[0]).max > kFewRows)
    return {{"many short rows", Loop(kernel.results(), /*strided=*/true)}};
  const auto split = [&](VersionBuilder& v) {
    AddUnstitchedRows(v, tiling, tiling.steps, /*splits_rows=*/true);
  };
  return {
      {.name = "few long rows",
       .build = split,
       .preference = shape::Or(AreFewAndLong(tiling.rows[0], length), LessEqual(kHugeRow, length))},
      {"rows", [&](VersionBuilder& v) { AddStitchedRows(v, tiling); }}};
}

}  // namespace

std::vector<Schedule> Schedules() {
  return {Programs, LibraryCalls, Windows,       Loops,       Reductions,
          Scans,    Matmuls,      OnlineSoftmax, StitchedRows};
}

}  // namespace pliant::codegen::cpu
