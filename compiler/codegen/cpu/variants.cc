#include "compiler/codegen/cpu/variants.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "compiler/codegen/cpu/attention/schedule.h"
#include "compiler/codegen/cpu/loops/loop_schedule.h"
#include "compiler/codegen/cpu/loops/transpose.h"
#include "compiler/codegen/cpu/loops/window_schedule.h"
#include "compiler/codegen/cpu/matmul/schedule.h"
#include "compiler/codegen/cpu/rows/row_schedule.h"
#include "compiler/codegen/cpu/rows/stitch_schedule.h"
#include "compiler/codegen/elements/interleaving.h"
#include "fusion/epilogue.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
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

std::vector<Variant> LoopVariants(ir::FusionOp fusion, ir::Indexing& indexing) {
  const mlir::ValueRange values = fusion.getBody()->getTerminator()->getOperands();
  if (const auto found = FindTransposition(fusion, indexing))
    return {{"transpose", [=](VersionBuilder& v) { AddTranspose(v, values.front(), *found); }}};
  return {{"loop", [=](VersionBuilder& v) { AddLoop(v, values); }}};
}

std::vector<Variant> ReduceVariants(Value value, const ir::Indexing& indexing,
                                    const Target& target) {
  const ir::ReduceOp reduce = AsRowReduction(value);
  if (!reduce) return {{"columns", [=](VersionBuilder& v) { AddLoop(v, value); }}};
  const Expr rows = ir::TypeOf(value).elementCount();
  const Expr length = indexing.Product(ir::ReducedDims(reduce));
  return {{.name = "few long rows",
           .schedule = [=](VersionBuilder& v) { AddSplitRowReduction(v, reduce); },
           .preference = AreFewAndLong(rows, length)},
          {.name = "many short rows",
           .schedule = [=](VersionBuilder& v) { AddLoop(v, value, /*strided=*/true); },
           .preference = And(LessEqual(length, target.lanes / 2), LessEqual(target.lanes, rows))},
          {"rows", [=](VersionBuilder& v) { AddRowReduction(v, reduce); }}};
}

std::vector<Variant> WindowVariants(const Sliding& sliding) {
  const auto in_tiles = [&](int64_t size) {
    return [=](VersionBuilder& v) { AddWindows(v, sliding, size); };
  };
  const Variant single = {"windows", in_tiles(1)};
  if (sliding.tile_axis < 0) return {single};
  const Expr count = ir::DimsOf(sliding.reduce)[sliding.tile_axis];
  const int64_t size =
      std::clamp<int64_t>(count.constant().value_or(kWindowsInTile), 1, kWindowsInTile);
  return {{"tiles of windows", in_tiles(size), LessEqual(size, count)}, single};
}

std::vector<Variant> MatmulVariants(ir::FusionOp fusion, ir::Indexing& indexing,
                                    const Target& target) {
  auto matmul = *fusion.getBody()->getOps<ir::MatmulOp>().begin();
  const Expr rows = ir::DimsOf(matmul).drop_back().back();
  const auto sections = fusion::FindSections(fusion, indexing);
  PLIANT_CHECK(sections.ok());
  const auto prefetching = [&](int lines) {
    return [sections = *sections, lines](VersionBuilder& v) { AddMatmul(v, sections, lines); };
  };
  const Variant one_row = {"one row", prefetching(16), shape::Equal(rows, 1)};
  if (!matmul.getPacked()) return {one_row, {"any rows", prefetching(4)}};
  return {one_row,
          {"few rows", prefetching(8), LessEqual(rows, 3 * target.tile_rows)},
          {"many rows", prefetching(4)}};
}

std::vector<Variant> StitchVariants(ir::FusionOp fusion, ir::Indexing& indexing,
                                    const Target& target) {
  absl::StatusOr<fusion::RowTiling> found = fusion::FindRowTiling(fusion, indexing);
  PLIANT_CHECK(found.ok());
  const auto tiling = std::make_shared<const fusion::RowTiling>(*std::move(found));
  if (tiling->has_matmul()) {
    const std::optional<Attention> attention = FindAttention(*tiling, indexing);
    const bool is_online = attention && HasOnlineSoftmax(*attention, target);
    const auto by = [=](decltype(&AddSingleQueries) schedule) {
      return [=](VersionBuilder& v) {
        if (!is_online) return AddStitchedBlocks(v, *tiling);
        AddUnstitchedRows(v, *tiling,
                          llvm::ArrayRef(tiling->steps).take_front(attention->earlier_steps),
                          /*splits_rows=*/false);
        schedule(v, *attention, tiling->rows);
      };
    };
    return {{"one row", by(AddSingleQueries), shape::Equal(tiling->rows[1], 1)},
            {is_online ? "online softmax" : "row blocks", by(AddAttentionBlocks)}};
  }
  const Expr length = LongestRow(*tiling, indexing);
  const mlir::ValueRange results = fusion.getBody()->getTerminator()->getOperands();
  // Each lane then takes a row of its own, and computes its reductions where they are read.
  if (length.constant() && length.constant() <= kMostInterleaved && results.size() == 1 &&
      indexing.facts().RangeOf(tiling->rows[0]).max > kFewRows)
    return {{"many short rows", [=](VersionBuilder& v) { AddLoop(v, results, /*strided=*/true); }}};
  return {{.name = "few long rows",
           .schedule =
               [=](VersionBuilder& v) {
                 AddUnstitchedRows(v, *tiling, tiling->steps, /*splits_rows=*/true);
               },
           .preference =
               shape::Or(AreFewAndLong(tiling->rows[0], length), LessEqual(kHugeRow, length))},
          {"rows", [=](VersionBuilder& v) { AddStitchedRows(v, *tiling); }}};
}

// Adds to `variant`'s guard those of `conditions` that can hold with it. Returns whether any did.
bool Grant(const shape::Dims& conditions, const char* name, shape::ConstraintGraph& facts,
           Variant& variant) {
  bool granted = false;
  for (Expr condition : conditions) {
    const absl::StatusOr<Expr> test = facts.Require(condition, name);
    if (!test.ok() || test->Is(1)) continue;
    variant.guard = variant.guard ? And(variant.guard, *test) : *test;
    granted = true;
  }
  if (granted) variant.name += std::string(", ") + name;
  return granted;
}

}  // namespace

std::vector<Variant> VariantsOf(ir::FusionOp fusion, const shape::ConstraintGraph& facts,
                                const Target& target) {
  // What fusion proved is proved again here, from the same facts. A version's further facts change
  // the form of an index, so there the same proof may fail.
  ir::Indexing indexing(facts);
  const Value result = fusion.getBody()->getTerminator()->getOperand(0);
  if (const auto sliding = FindSliding(fusion, facts)) return WindowVariants(*sliding);
  switch (fusion.getKind()) {
    case ir::FusionKind::kLoop:
      return LoopVariants(fusion, indexing);
    case ir::FusionKind::kReduce:
      return ReduceVariants(result, indexing, target);
    case ir::FusionKind::kMatmul:
      return MatmulVariants(fusion, indexing, target);
    case ir::FusionKind::kStitch:
      return StitchVariants(fusion, indexing, target);
    case ir::FusionKind::kScan:
      return {{"scan", [=](VersionBuilder& v) { AddScan(v, result.getDefiningOp<ir::ScanOp>()); }}};
  }
  PLIANT_BUG("unknown kind of fusion");
}

std::vector<Variant> GrantWishes(const Variant& general, const Wishes& wishes, ir::FusionOp fusion,
                                 const shape::ConstraintGraph& facts) {
  std::vector<Variant> variants;
  shape::ConstraintGraph assumed = facts;
  Variant variant = general;
  const bool direct = Grant(wishes.no_broadcast, "no broadcast", assumed, variant);
  const bool narrow = Grant(wishes.narrow_indices, "32-bit indices", assumed, variant);
  if (direct || narrow) variants.push_back(variant);
  // Beside a matmul, a masked tail costs too little to be worth a second copy of the kernel.
  if (fusion.getBody()->getOps<ir::MatmulOp>().empty() &&
      Grant(wishes.whole_vectors, "whole vectors", assumed, variant)) {
    variants.insert(variants.begin(), variant);
  }
  return variants;
}

}  // namespace pliant::codegen::cpu
