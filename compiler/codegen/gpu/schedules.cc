#include "compiler/codegen/gpu/schedules.h"

#include "compiler/codegen/gpu/schedules/library_matmul.h"
#include "compiler/codegen/gpu/schedules/tile_product.h"
#include "compiler/codegen/gpu/tensor_cores/schedules.h"

namespace pliant::codegen::gpu {
namespace {

using ir::FusionKind;
using shape::And;
using shape::Expr;
using shape::Less;
using shape::LessEqual;
using shape::Or;

// None of these has been tuned on a GPU.
constexpr int64_t kFewTerms = 16;           // One thread may as well combine so many,
constexpr int64_t kShortRow = 256;          // one warp so many,
constexpr int64_t kLongRow = 1024;          // and past this a block, however many rows there are.
constexpr int64_t kHugeRow = 32768;         // A row this long repays a second launch,
constexpr int64_t kHugeColumn = 2048;       // and so does a column this long.
constexpr int64_t kShortScan = 64;          // One thread may as well scan so many.
constexpr int64_t kLargeProduct = 1 << 21;  // Multiplications that repay a library call
// Beside so many steps along K, an epilogue in a launch of its own costs little.
constexpr int64_t kDeepProduct = 2048;
// So few queries leave most of a block idle, unless its warps divide more than kFewKeys keys.
constexpr int64_t kFewQueries = 4;
constexpr int64_t kFewKeys = 128;
// With fewer queries, a causal mask hides too little to repay measuring the operands.
constexpr int64_t kManyQueries = 256;
// Tensor cores keep a query in registers. One of unknown length is given room for the second.
constexpr int64_t kLongestQuery = 256;
constexpr int64_t kUsualQuery = 128;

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

// A variant for every shape, of a kernel that is only `op`.
template <typename Op>
Variant Only(const char* name, void (*add)(VersionBuilder&, Op), Op op) {
  return {name, [=](VersionBuilder& v) { add(v, op); }};
}

Offer LibraryOps(const Kernel& kernel) {
  if (kernel.library_op == nullptr) return {};
  mlir::Operation* op = kernel.results()[0].getDefiningOp();
  if (auto sort = mlir::dyn_cast<ir::ArgSortOp>(op)) return {Only("merge sort", AddArgSort, sort)};
  if (auto append = mlir::dyn_cast<ir::AppendOp>(op)) return {Only("append", AddAppend, append)};
  if (auto positions = mlir::dyn_cast<ir::TruePositionsOp>(op))
    return {Only("count and scan", AddTruePositions, positions)};
  auto scatter = mlir::dyn_cast<ir::ScatterOp>(op);
  if (!scatter) return {};
  const Variant sorted = Only("sorted scatter", AddSortedScatter, scatter);
  if (scatter.getCombine()) return {sorted};
  Variant atomic = Only("scatter", AddScatter, scatter);
  atomic.guard = LessEqual(ir::TypeOf(scatter.getUpdates()).elementCount(), INT32_MAX);
  return {atomic, sorted};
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
  const Expr length = ir::DimsOf(scan)[scan.getAxis()];
  const Expr blocks =
      shape::CeilDiv(kernel.indexing.Product(LinesOf(scan)), kernel.target.block_threads);
  Variant shared = Only("block per line", AddBlockScan, scan);
  shared.preference = And(Less(kShortScan, length), Less(blocks, kernel.device.units));
  return {shared, Only("scan", AddScan, scan)};
}

// Whether there are enough such tiles for 1 / `share` of the units.
Expr KeepsUnitsBusy(const Kernel& kernel, const Tiling& tiling, int64_t share) {
  ir::MatmulOp matmul = kernel.proof.sections.front().matmul;
  const Expr tiles = kernel.indexing.Product(TilesOf(matmul, tiling.rows, tiling.columns));
  return And(LessEqual(kernel.device.units, share * tiles),
             Less(tiling.rows / 2, ir::DimsOf(matmul).drop_back().back()));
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
  const LibraryMatmul& first = calls.front();
  Expr preference = LessEqual(kLargeProduct, kernel.indexing.Product(first.sizes));
  // Generated tiles have the epilogue. The library has newer instructions, which suit large ones.
  const Instruction* instruction = FindTensorInstruction(kernel.target, first.section.matmul);
  // The library would multiply the padding too. That is the lesser loss only beside plain tiles.
  // Several products in the workspace would be where the true sizes put them.
  const auto can_run = [&](const LibraryMatmul& call) {
    return call.CanRunAtLimits(*kernel.deferred) && (calls.size() == 1 || call.IsWhole());
  };
  if (kernel.deferred != nullptr && (instruction != nullptr || !llvm::all_of(calls, can_run)))
    return {};
  if (instruction != nullptr && ir::IsHalf(instruction->lhs)) {
    preference = KeepsUnitsBusy(kernel, kLargeTiling, 1);
    if (!first.IsWhole()) preference = And(preference, LessEqual(kDeepProduct, first.sizes[3]));
  }
  const auto build = [=](VersionBuilder& v) {
    for (const LibraryMatmul& call : calls) AddLibraryMatmul(v, call);
  };
  return {{"cuBLASLt", build, guard, preference}};
}

Offer TensorMatmuls(const Kernel& kernel) {
  const auto has_instruction = [&](const fusion::Section& section) {
    return FindTensorInstruction(kernel.target, section.matmul) != nullptr;
  };
  if (!kernel.Is(FusionKind::kMatmul) || llvm::none_of(kernel.proof.sections, has_instruction))
    return {};
  const auto by = [&](const char* name, const Tiling& tiling, Expr preference) {
    const auto build = [=, &kernel](VersionBuilder& v) {
      for (const fusion::Section& section : kernel.proof.sections) {
        has_instruction(section) ? AddTensorMatmul(v, section, tiling)
                                 : AddMatmul(v, section, kManyRows);
      }
    };
    return Variant{.name = name, .build = build, .preference = preference};
  };
  return {by("tensor cores, large tiles", kLargeTiling, KeepsUnitsBusy(kernel, kLargeTiling, 1)),
          by("tensor cores, medium tiles", kMediumTiling, KeepsUnitsBusy(kernel, kMediumTiling, 2)),
          by("tensor cores, small tiles", kSmallTiling, {})};
}

Offer ShaderMatmuls(const Kernel& kernel) {
  if (!kernel.Is(FusionKind::kMatmul)) return {};
  ir::MatmulOp matmul = kernel.proof.sections.front().matmul;
  const Instruction* instruction = FindFastInstruction(kernel.target, matmul);
  if (instruction == nullptr || !kernel.device.abilities.contains(instruction->feature)) return {};
  const auto by = [&](const char* size, int64_t bands, Expr preference) {
    const auto build = [=, &kernel](VersionBuilder& v) {
      for (const fusion::Section& section : kernel.proof.sections) {
        FindFastInstruction(kernel.target, section.matmul) == instruction
            ? AddShaderMatmul(v, section, bands)
            : AddMatmul(v, section, kManyRows);
      }
    };
    return Variant{std::string(instruction->name) + size, build,
                   shape::NotEqual(kernel.device.abilities.at(instruction->feature), 0),
                   preference};
  };
  return {by(", large tiles", 2, KeepsUnitsBusy(kernel, {2 * kBandSide, kBandSide}, 1)),
          by(", medium tiles", 1, Less(kFewRows, ir::DimsOf(matmul).drop_back().back()))};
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
  const auto after_earlier_steps = [&](auto add) {
    return [=, &tiling](VersionBuilder& v) {
      AddSteps(v, tiling, llvm::ArrayRef(tiling.steps).take_front(attention->earlier_steps));
      add(v, *attention);
    };
  };
  const Variant plain = {"online softmax", after_earlier_steps(AddAttention)};
  ir::MatmulOp first = attention->first;
  const Instruction* instruction = FindTensorInstruction(kernel.target, first);
  if (instruction == nullptr || !ir::IsHalf(instruction->lhs) ||
      instruction != FindTensorInstruction(kernel.target, attention->second.matmul)) {
    return {plain};
  }
  const Expr depth = ir::DimsOf(first.getLhs()).back();
  const int64_t longest = kernel.indexing.facts().RangeOf(depth).max;
  const int64_t head_size = longest <= kLongestQuery ? longest : kUsualQuery;
  const auto sized = [&](auto add) {
    return after_earlier_steps(
        [=](VersionBuilder& v, const Attention& a) { add(v, a, head_size); });
  };
  const llvm::ArrayRef<Expr> scores = ir::DimsOf(first).take_back(2);
  Offer offer = {
      {.name = "online softmax, tensor cores, split keys",
       .build = sized(AddSplitAttention),
       .guard = LessEqual(depth, head_size),
       .preference = And(LessEqual(scores[0], kFewQueries), Less(kFewKeys, scores[1]))},
      {"online softmax, tensor cores", sized(AddTensorAttention), LessEqual(depth, head_size)},
      plain};
  if (MayHideKeysFromSome(*attention, kernel.indexing)) {
    offer.variants.insert(offer.variants.begin() + 1,
                          {"online softmax, tensor cores, hidden keys", sized(AddSkippingAttention),
                           LessEqual(depth, head_size), LessEqual(kManyQueries, scores[0])});
  }
  return offer;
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

Offer UpdatesInPlace(const Kernel& kernel) {
  mlir::Operation* op = kernel.results()[0].getDefiningOp();
  if (auto append = mlir::dyn_cast<ir::AppendOp>(op))
    return {Only("append in place", AddAppendInPlace, append)};
  return {Only("scatter in place", AddScatterInPlace, mlir::cast<ir::ScatterOp>(op))};
}

std::vector<Schedule> Schedules() {
  return {Programs,       LibraryOps,    Transposes,    Loops,   Reductions,    Scans,
          LibraryMatmuls, TensorMatmuls, ShaderMatmuls, Matmuls, OnlineSoftmax, StitchedRows};
}

}  // namespace pliant::codegen::gpu
