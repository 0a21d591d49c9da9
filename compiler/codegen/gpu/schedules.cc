#include "compiler/codegen/gpu/schedules.h"

#include "compiler/codegen/gpu/schedules/library_matmul.h"
#include "compiler/codegen/gpu/schedules/tile_product.h"

namespace pliant::codegen::gpu {
namespace {

using ir::FusionKind;
using shape::And;
using shape::Expr;
using shape::Less;
using shape::LessEqual;
using shape::Or;

// None of these has been tuned on a GPU.
constexpr int64_t kBlocksToFillUnit = 4;
constexpr int64_t kFewTerms = 16;           // One thread may as well combine so many,
constexpr int64_t kShortRow = 256;          // one warp so many,
constexpr int64_t kLongRow = 1024;          // and past this a block, however many rows there are.
constexpr int64_t kHugeRow = 32768;         // A row this long repays a second launch,
constexpr int64_t kHugeColumn = 2048;       // and so does a column this long.
constexpr int64_t kLargeProduct = 1 << 21;  // Multiplications that repay a library call

Expr LeavesUnitsIdle(const Kernel& kernel, Expr blocks) {
  return Less(blocks, kBlocksToFillUnit * kernel.device.units);
}

Expr AreFewAndHuge(const Kernel& kernel, Expr rows, Expr length) {
  return And(LeavesUnitsIdle(kernel, rows), LessEqual(kHugeRow, length));
}

Expr SuitsWarps(const Kernel& kernel, Expr rows, Expr length) {
  const int64_t warps = kernel.target.block_threads / kernel.target.group_threads;
  const Expr enough = shape::Not(LeavesUnitsIdle(kernel, shape::CeilDiv(rows, warps)));
  return Or(LessEqual(length, kShortRow), And(LessEqual(length, kLongRow), enough));
}

Offer LibraryOps(const Kernel& kernel) {
  mlir::Operation* op = kernel.library_op;
  if (op == nullptr) return {};
  const auto none_that = [](const std::string& does) {
    return Offer(absl::UnimplementedError("there is no GPU kernel that " + does));
  };
  if (mlir::isa<ir::ArgSortOp>(op)) return none_that("sorts");
  if (mlir::isa<ir::TruePositionsOp>(op)) return none_that("lists the positions of true values");
  auto scatter = kernel.results()[0].getDefiningOp<ir::ScatterOp>();
  if (!scatter) return {};
  if (scatter.getCombine()) return none_that("combines as it scatters");
  return {{"scatter", [=](VersionBuilder& v) { AddScatter(v, scatter); },
           LessEqual(ir::TypeOf(scatter.getUpdates()).elementCount(), INT32_MAX)},
          {"serial scatter", [=](VersionBuilder& v) { AddSerialScatter(v, scatter); }}};
}

Offer Transposes(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kLoop) || kernel.results().size() != 1) return {};
  const mlir::Value value = kernel.results()[0];
  const std::optional<int64_t> axis = FindTransposedAxis(value, ir::DimsOf(value), kernel.indexing);
  if (!axis) return {};
  return {{"transpose", [=](VersionBuilder& v) { AddTranspose(v, value, *axis); }}};
}

Offer Loops(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kLoop)) return {};
  const mlir::ValueRange values = kernel.results();
  const shape::Dims extents = ChooseLoopSpace(kernel.indexing, values).extents;
  return {{.name = "vectors",
           .build = [=](VersionBuilder& v) { AddVectorLoop(v, values, extents); },
           .guard = shape::Equal(shape::Mod(extents[1], LanesFor(values, kernel.target)), 0),
           .is_usual = true},
          {"loop", [=](VersionBuilder& v) { AddLoop(v, values); }}};
}

Offer Reductions(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kReduce)) return {};
  auto reduce = kernel.results()[0].getDefiningOp<ir::ReduceOp>();
  const Expr results = reduce.getType().elementCount();
  const Expr length = kernel.indexing.Product(ir::ReducedDims(reduce));
  const auto shared = [=](Sharing sharing) {
    return [=](VersionBuilder& v) { AddReduction(v, reduce, sharing); };
  };
  const auto two_stages = [=](Sharing sharing, Expr preference) {
    return Variant{.name = "two stages",
                   .build = [=](VersionBuilder& v) { AddTwoStageReduction(v, reduce, sharing); },
                   .preference = preference};
  };
  const Variant alone = {.name = "thread per result",
                         .build = [&](VersionBuilder& v) { AddLoop(v, kernel.results()); },
                         .preference = LessEqual(length, kFewTerms)};
  if (!AsRowReduction(reduce)) {
    const Expr few = LeavesUnitsIdle(kernel, shape::CeilDiv(results, kernel.target.group_threads));
    return {alone,
            two_stages(Sharing::kColumns, And(few, LessEqual(kHugeColumn, length))),
            {"columns", shared(Sharing::kColumns)}};
  }
  return {alone,
          two_stages(Sharing::kBlock, AreFewAndHuge(kernel, results, length)),
          {.name = "warp per row",
           .build = shared(Sharing::kWarp),
           .preference = SuitsWarps(kernel, results, length)},
          {"block per row", shared(Sharing::kBlock)}};
}

Offer Scans(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kScan)) return {};
  auto scan = kernel.results()[0].getDefiningOp<ir::ScanOp>();
  return {{"scan", [=](VersionBuilder& v) { AddScan(v, scan); }}};
}

Offer LibraryMatmuls(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kMatmul) ||
      !kernel.target.library.contains(proto::LibraryCall::kMatmul))
    return {};
  std::vector<LibraryMatmul> calls;
  Expr guard = shape::NotEqual(kernel.device.has_matmul, 0);
  for (const fusion::Section& section : kernel.proof.sections) {
    std::optional<LibraryMatmul> call = FindLibraryMatmul(section, kernel.indexing);
    if (!call) return {};
    guard = And(guard, call->guard);
    calls.push_back(*std::move(call));
  }
  const Expr multiplications = kernel.indexing.Product(calls.front().sizes);
  const auto build = [=](VersionBuilder& v) {
    for (const LibraryMatmul& call : calls) AddLibraryMatmul(v, call);
  };
  return {{"cuBLASLt", build, guard, LessEqual(kLargeProduct, multiplications)}};
}

Offer Matmuls(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kMatmul)) return {};
  const auto tiled = [&](int64_t rows) {
    return [&, rows](VersionBuilder& v) {
      for (const fusion::Section& section : kernel.proof.sections) AddMatmul(v, section, rows);
    };
  };
  ir::MatmulOp matmul = kernel.proof.sections.front().matmul;
  const Expr large_tiles = kernel.indexing.Product(TilesOf(matmul, kManyRows, kTileColumns));
  const Expr few = LessEqual(ir::DimsOf(matmul).drop_back().back(), 2 * kFewRows);
  return {{.name = "small tiles",
           .build = tiled(kFewRows),
           .preference = Or(few, Less(large_tiles, kernel.device.units))},
          {"large tiles", tiled(kManyRows)}};
}

Offer OnlineSoftmax(const Kernel& kernel) {
  const fusion::RowTiling& tiling = kernel.proof.tiling;
  if (!tiling.has_matmul()) return {};
  const std::optional<Attention> attention = FindAttention(tiling, kernel.indexing);
  if (!attention) return {};
  return {{"online softmax", [=, &tiling](VersionBuilder& v) {
             AddSteps(v, tiling, llvm::ArrayRef(tiling.steps).take_front(attention->earlier_steps));
             AddAttention(v, *attention);
           }}};
}

Offer StitchedRows(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kStitch)) return {};
  const fusion::RowTiling& tiling = kernel.proof.tiling;
  const Variant steps = {"launch per step",
                         [&](VersionBuilder& v) { AddSteps(v, tiling, tiling.steps); }};
  if (tiling.has_matmul()) return {steps};
  const auto by = [&](const char* name, int64_t width, Expr preference) {
    return Variant{.name = name,
                   .build = [&, width](VersionBuilder& v) { AddStitchedRows(v, tiling, width); },
                   .preference = preference};
  };
  const Expr rows = tiling.rows[0];
  const Expr length = LongestRow(tiling, kernel.indexing);
  return {by("warp per row", kernel.target.group_threads, SuitsWarps(kernel, rows, length)),
          by("block per row", kernel.target.block_threads,
             shape::Not(AreFewAndHuge(kernel, rows, length))),
          steps};
}

}  // namespace

std::vector<Schedule> Schedules() {
  return {LibraryOps,     Transposes, Loops,         Reductions,  Scans,
          LibraryMatmuls, Matmuls,    OnlineSoftmax, StitchedRows};
}

}  // namespace pliant::codegen::gpu
