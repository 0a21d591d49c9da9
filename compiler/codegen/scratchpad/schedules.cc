#include "compiler/codegen/scratchpad/schedules.h"

#include <functional>

#include "absl/strings/str_cat.h"

namespace pliant::codegen::scratchpad {
namespace {

using ir::FusionKind;
using ral::scratchpad::Chip;
using Add = std::function<void(VersionBuilder&, const TileSizes&)>;

// Each tiling stands in for the one before it, should that overfill the unified buffer.
void AddTilings(const Chip& chip, const char* name, const Add& add, shape::Expr row, Offer& offer) {
  for (const int64_t divisor : {1, 4, 16, 64}) {
    const TileSizes sizes(chip, divisor);
    offer.variants.push_back({.name = absl::StrCat(name, ", tiles of ", sizes.elements),
                              .build = [=](VersionBuilder& v) { add(v, sizes); },
                              .guard = row ? shape::LessEqual(row, sizes.elements) : shape::Expr(),
                              .is_substitute = divisor > 1});
  }
}

template <typename... Arguments>
Add Launching(void (*sweep)(Tiles&, Arguments...), std::decay_t<Arguments>... arguments) {
  return [=](VersionBuilder& v, const TileSizes& sizes) {
    AddTiles(v, sizes, [&](Tiles& tiles) { sweep(tiles, arguments...); });
  };
}

Offer Tilings(const Chip& chip, const char* name, const std::vector<Add>& launches,
              Offer offer = {}) {
  const auto add = [=](VersionBuilder& v, const TileSizes& sizes) {
    for (const Add& launch : launches) launch(v, sizes);
  };
  AddTilings(chip, name, add, {}, offer);
  return offer;
}

Offer LibraryOps(const Chip& chip, mlir::Operation* op) {
  if (auto append = mlir::dyn_cast<ir::AppendOp>(op))
    return Tilings(chip, "append", {Launching(SweepAppend, append)});
  auto scatter = mlir::dyn_cast<ir::ScatterOp>(op);
  if (scatter && !scatter.getCombine())
    return Tilings(chip, "scatter",
                   {Launching(SweepInputOf, scatter), Launching(SweepUpdatesOf, scatter)});
  return Offer(absl::UnimplementedError(
      scatter ? "the chip's DMA cannot combine an update with what is in memory"
      : mlir::isa<ir::Primitive>(op)
          ? "the chip cannot sort or search, since no branch of its can depend on data"
          : "the chip does not run users' kernels"));
}

// Rows that are too long for a tile go through device memory, with a launch for each step.
Offer StitchedRows(const Chip& chip, const Kernel& kernel) {
  const fusion::RowTiling& tiling = kernel.proof.tiling;
  Offer offer;
  const Add in_rows = [&](VersionBuilder& v, const TileSizes& sizes) {
    AddTiles(v, sizes, [&](Tiles& tiles) { SweepStitchedRows(tiles, tiling); });
  };
  AddTilings(chip, "rows", in_rows, LongestRow(tiling, kernel.indexing), offer);
  std::vector<Add> launches;
  for (const fusion::Step& step : tiling.steps) {
    launches.emplace_back([&](VersionBuilder& v, const TileSizes& /*sizes*/) {
      for (const Value value : step.values) {
        if (IsReadBy(tiling.steps, value)) v.KeepInWorkspace(value);
      }
    });
    auto reduce = step.values.front().getDefiningOp<ir::ReduceOp>();
    launches.push_back(step.matmul ? Launching(SweepMatmul, step)
                       : reduce    ? Launching(SweepReduction, reduce)
                                   : Launching(SweepValues, step.values));
  }
  return Tilings(chip, "launch per step", launches, std::move(offer));
}

Offer AnyKernel(const Chip& chip, const Kernel& kernel) {
  const Value result = kernel.results()[0];
  if (kernel.library_op != nullptr) return LibraryOps(chip, result.getDefiningOp());
  if (kernel.Is(FusionKind::kLoop))
    return Tilings(chip, "loop", {Launching(SweepValues, kernel.results())});
  if (kernel.Is(FusionKind::kReduce))
    return Tilings(chip, "reduce",
                   {Launching(SweepReduction, result.getDefiningOp<ir::ReduceOp>())});
  if (kernel.Is(FusionKind::kScan))
    return Tilings(chip, "scan", {Launching(SweepScan, result.getDefiningOp<ir::ScanOp>())});
  if (kernel.Is(FusionKind::kStitch)) return StitchedRows(chip, kernel);
  std::vector<Add> launches;
  launches.reserve(kernel.proof.sections.size());
  for (const fusion::Section& section : kernel.proof.sections)
    launches.push_back(Launching(SweepMatmul, section));
  return Tilings(chip, "array", launches);
}

}  // namespace

std::vector<Schedule> Schedules(const Chip& chip) { return {std::bind_front(AnyKernel, chip)}; }

}  // namespace pliant::codegen::scratchpad
