#include "compiler/codegen/gpu/variants.h"

#include <memory>

#include "compiler/codegen/elements/access_patterns.h"
#include "compiler/codegen/gpu/schedules/attention.h"
#include "compiler/codegen/gpu/schedules/loop.h"
#include "compiler/codegen/gpu/schedules/matmul.h"
#include "compiler/codegen/gpu/schedules/reduce.h"
#include "compiler/codegen/gpu/schedules/scatter.h"
#include "compiler/codegen/gpu/schedules/stitch.h"
#include "compiler/codegen/gpu/schedules/tile_product.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

using mlir::Value;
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

class Chooser {
 public:
  Chooser(ir::FusionOp fusion, const shape::ConstraintGraph& facts, const DeviceSymbols& device)
      : fusion_(fusion), indexing_(facts), device_(device) {}

  std::vector<Variant> Loop() {
    const mlir::ValueRange values = fusion_.getBody()->getTerminator()->getOperands();
    const Value first = values.front();
    if (const auto axis =
            values.size() == 1 ? FindTransposedAxis(first, indexing_) : std::nullopt) {
      return {{"transpose", [=](VersionBuilder& v) { AddTranspose(v, first, *axis); }}};
    }
    const shape::Dims extents = ChooseLoopSpace(indexing_, values).extents;
    return {{.name = "vectors",
             .schedule = [=](VersionBuilder& v) { AddVectorLoop(v, values, extents); },
             .guard = shape::Equal(shape::Mod(extents[1], LanesFor(values)), 0),
             .uses_guard = true},
            {"loop", [=](VersionBuilder& v) { AddLoop(v, values); }}};
  }

  static std::vector<Variant> Scatter(ir::ScatterOp scatter) {
    return {{.name = "scatter",
             .schedule = [=](VersionBuilder& v) { AddScatter(v, scatter); },
             .guard = LessEqual(ir::TypeOf(scatter.getUpdates()).elementCount(), INT32_MAX)},
            {"serial scatter", [=](VersionBuilder& v) { AddSerialScatter(v, scatter); }}};
  }

  std::vector<Variant> Reduce(ir::ReduceOp reduce) {
    const Expr results = reduce.getType().elementCount();
    const Expr length = indexing_.Product(ir::ReducedDims(reduce));
    const auto shared = [=](Sharing sharing) {
      return [=](VersionBuilder& v) { AddReduction(v, reduce, sharing); };
    };
    const auto in_two_stages = [=](Sharing sharing) {
      return [=](VersionBuilder& v) { AddTwoStageReduction(v, reduce, sharing); };
    };
    const Variant alone = {"thread per result",
                           [value = Value(reduce)](VersionBuilder& v) { AddLoop(v, value); },
                           LessEqual(length, kFewTerms)};
    if (!AsRowReduction(reduce)) {
      const Expr few = LeavesUnitsIdle(shape::CeilDiv(results, kWarp));
      return {alone,
              {"two stages", in_two_stages(Sharing::kColumns),
               And(few, LessEqual(kHugeColumn, length))},
              {"columns", shared(Sharing::kColumns)}};
    }
    return {alone,
            {"two stages", in_two_stages(Sharing::kBlock), AreFewAndHuge(results, length)},
            {"warp per row", shared(Sharing::kWarp), SuitsWarps(results, length)},
            {"block per row", shared(Sharing::kBlock)}};
  }

  std::vector<Variant> Matmul(llvm::ArrayRef<Precision> precisions) {
    const absl::StatusOr<std::vector<fusion::Section>> sections =
        fusion::FindSections(fusion_, indexing_);
    PLIANT_CHECK(sections.ok());
    const auto tiled = [&](int64_t rows) {
      return [sections = *sections, rows](VersionBuilder& v) {
        for (const fusion::Section& section : sections) AddMatmul(v, section, rows);
      };
    };
    std::vector<Variant> variants;
    if (!precisions.empty()) OfferLibrary(*sections, precisions, variants);
    ir::MatmulOp matmul = sections->front().matmul;
    const Expr large_tiles = indexing_.Product(TilesOf(matmul, kManyRows, kTileColumns));
    const Expr few = LessEqual(ir::DimsOf(matmul).drop_back().back(), 2 * kFewRows);
    variants.push_back({"small tiles", tiled(kFewRows), Or(few, Less(large_tiles, device_.units))});
    variants.push_back({"large tiles", tiled(kManyRows)});
    return variants;
  }

  std::vector<Variant> Stitch() {
    absl::StatusOr<fusion::RowTiling> found = fusion::FindRowTiling(fusion_, indexing_);
    PLIANT_CHECK(found.ok());
    const auto tiling = std::make_shared<const fusion::RowTiling>(*std::move(found));
    const Variant steps = {"launch per step",
                           [=](VersionBuilder& v) { AddSteps(v, *tiling, tiling->steps); }};
    if (tiling->has_matmul()) {
      const std::optional<Attention> attention = FindAttention(*tiling, indexing_);
      if (!attention) return {steps};
      return {{"online softmax", [=](VersionBuilder& v) {
                 AddSteps(v, *tiling,
                          llvm::ArrayRef(tiling->steps).take_front(attention->earlier_steps));
                 AddAttention(v, *attention);
               }}};
    }
    const auto by = [=](int64_t width) {
      return [=](VersionBuilder& v) { AddStitchedRows(v, *tiling, width); };
    };
    const Expr rows = tiling->rows[0];
    const Expr length = LongestRow(*tiling, indexing_);
    return {{"warp per row", by(kWarp), SuitsWarps(rows, length)},
            {"block per row", by(kThreads), shape::Not(AreFewAndHuge(rows, length))},
            steps};
  }

 private:
  Expr LeavesUnitsIdle(Expr blocks) const {
    return Less(blocks, kBlocksToFillUnit * device_.units);
  }

  Expr AreFewAndHuge(Expr rows, Expr length) const {
    return And(LeavesUnitsIdle(rows), LessEqual(kHugeRow, length));
  }

  Expr SuitsWarps(Expr rows, Expr length) const {
    const Expr enough = shape::Not(LeavesUnitsIdle(shape::CeilDiv(rows, kThreads / kWarp)));
    return Or(LessEqual(length, kShortRow), And(LessEqual(length, kLongRow), enough));
  }

  void OfferLibrary(llvm::ArrayRef<fusion::Section> sections, llvm::ArrayRef<Precision> precisions,
                    std::vector<Variant>& variants) {
    std::vector<LibraryMatmul> calls;
    Expr guard = shape::NotEqual(device_.has_matmul, 0);
    for (auto [section, precision] : llvm::zip_equal(sections, precisions)) {
      std::optional<LibraryMatmul> call = FindLibraryMatmul(section, precision, indexing_);
      if (!call) return;
      guard = And(guard, call->guard);
      calls.push_back(*std::move(call));
    }
    const Expr multiplications =
        indexing_.Product(llvm::ArrayRef(calls.front().sizes).take_front(4));
    const auto schedule = [=](VersionBuilder& v) {
      for (const LibraryMatmul& call : calls) AddLibraryMatmul(v, call);
    };
    variants.push_back({"cuBLASLt", schedule, LessEqual(kLargeProduct, multiplications), guard});
  }

  ir::FusionOp fusion_;
  ir::Indexing indexing_;
  const DeviceSymbols& device_;
};

}  // namespace

std::vector<Variant> VariantsOf(ir::FusionOp fusion, const shape::ConstraintGraph& facts,
                                const DeviceSymbols& device, llvm::ArrayRef<Precision> precisions) {
  Chooser chooser(fusion, facts, device);
  const Value result = fusion.getBody()->getTerminator()->getOperand(0);
  if (auto scatter = result.getDefiningOp<ir::ScatterOp>()) return Chooser::Scatter(scatter);
  switch (fusion.getKind()) {
    case ir::FusionKind::kLoop:
      return chooser.Loop();
    case ir::FusionKind::kReduce:
      return chooser.Reduce(result.getDefiningOp<ir::ReduceOp>());
    case ir::FusionKind::kMatmul:
      return chooser.Matmul(precisions);
    case ir::FusionKind::kStitch:
      return chooser.Stitch();
    case ir::FusionKind::kScan:
      return {{"scan", [=](VersionBuilder& v) { AddScan(v, result.getDefiningOp<ir::ScanOp>()); }}};
  }
  PLIANT_BUG("unknown kind of fusion");
}

}  // namespace pliant::codegen::gpu
