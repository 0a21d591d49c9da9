#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"

namespace pliant::codegen::gpu {
namespace {

using shape::Expr;

// In the first of two stages
constexpr int64_t kTermsForThread = 32;

int64_t ThreadsForResult(Sharing sharing, const Target& target) {
  if (sharing == Sharing::kColumns) return target.block_threads / target.group_threads;
  return sharing == Sharing::kWarp ? target.group_threads : target.block_threads;
}

// Where the first of two stages leaves a total for each of the `parts` of each result's terms.
struct Partials {
  Expr offset;  // In the workspace
  Expr parts;
};

// Only the first warp's total is whole.
Value CombineWarps(Block& block, const Reducer& reducer, Value x) {
  Builder& b = block.b;
  const Value own =
      b.Address(block.ReserveScratch(block.threads, reducer.dtype), x.getType(), block.thread);
  b.Store(x, own);
  block.Barrier();
  const auto add_others = [&] {
    Value total = x;
    for (int64_t ahead = block.warp; ahead < block.threads; ahead += block.warp) {
      total = reducer.Combine(b, total, b.Load(x.getType(), b.Address(own, x.getType(), ahead)));
    }
    return total;
  };
  return block.If(b.Less(block.thread, block.warp), add_others, x);
}

// The terms are read `from` partials, and the totals written `to` partials. Where either is null,
// they are the reduction's own. Returns the number of blocks.
Expr EmitStage(Block& block, ir::ReduceOp reduce, Sharing sharing, const Partials* from,
               const Partials* to) {
  Builder& b = block.b;
  Coordinates& at = block.at;
  const Reducer reducer = {reduce.getKind(), ir::DTypeOf(reduce)};
  const Expr results = reduce.getType().elementCount();
  const Expr length = from ? from->parts : block.indexing.Product(ir::ReducedDims(reduce));
  const Expr parts = to ? to->parts : block.indexing.Constant(1);
  const int64_t along = ThreadsForResult(sharing, block.target);
  const int64_t across = block.threads / along;
  const bool columns = sharing == Sharing::kColumns;
  const Value slot = columns ? block.ThreadWithin(across) : block.ThreadOver(along);
  const Value lane = columns ? block.ThreadOver(across) : block.ThreadWithin(along);

  const shape::Dims items = {parts, shape::CeilDiv(results, across)};
  const ir::Index item = block.ItemIn(items);
  const Expr result = block.indexing.NewVariable(results);
  const Value number = b.Add(at.Emit(item[1] * across), slot);
  const Value exists = b.Less(number, at.Emit(results));
  at.Bind(result, number);

  const int64_t part_length = along * kTermsForThread;
  const Expr begin = item[0] * part_length;
  const Expr end = parts.Is(1) ? length : shape::Min(begin + part_length, length);
  const Expr position = block.indexing.NewVariable(length);
  const ir::Index index = block.indexing.Reshape(result, results, ir::DimsOf(reduce));
  const mlir::Type type = MemoryType(b, reducer.dtype);
  const auto place = [&](const Partials& partials, Expr part) {
    return b.Address(block.InWorkspace(partials.offset), type,
                     at.Emit(result * partials.parts + part));
  };
  const auto term = [&] {
    if (from) return b.Load(type, place(*from, position));
    return block.emitter.Use(
        {reduce.getInput(), block.indexing.ReducedIndex(reduce, index, position, length)});
  };
  Value total = block.Accumulate(reducer, position, b.Add(at.Emit(begin), lane),
                                 b.Select(exists, at.Emit(end), 0), along, term);
  total =
      columns ? CombineWarps(block, reducer, total) : block.CombineThreads(reducer, total, along);
  block.If(b.And(exists, b.Equal(lane, 0)), [&] {
    if (to) return b.Store(total, place(*to, item[0]));
    block.emitter.Store({reduce, index}, total);
  });
  return block.indexing.Product(items);
}

}  // namespace

void AddReduction(VersionBuilder& version, ir::ReduceOp reduce, Sharing sharing) {
  AddBlocks(version, [&](Block& block) { return EmitStage(block, reduce, sharing, {}, {}); });
}

void AddTwoStageReduction(VersionBuilder& version, ir::ReduceOp reduce, Sharing sharing) {
  const Expr parts = shape::CeilDiv(version.facts().context().Product(ir::ReducedDims(reduce)),
                                    ThreadsForResult(sharing, version.target()) * kTermsForThread);
  const Expr count = reduce.getType().elementCount() * parts;
  const Partials partials = {version.workspace().Reserve(count, ir::DTypeOf(reduce)), parts};
  AddBlocks(version,
            [&](Block& block) { return EmitStage(block, reduce, sharing, {}, &partials); });
  AddBlocks(version,
            [&](Block& block) { return EmitStage(block, reduce, Sharing::kWarp, &partials, {}); });
}

}  // namespace pliant::codegen::gpu
