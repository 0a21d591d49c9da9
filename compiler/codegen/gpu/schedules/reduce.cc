#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"

namespace pliant::codegen::gpu {
namespace {

using mlir::Value;
using shape::Expr;

// In the first of two stages
constexpr int64_t kTermsForThread = 32;

int64_t ThreadsForResult(Sharing sharing, const Target& target) {
  if (sharing == Sharing::kColumns) return target.block_threads / target.group_threads;
  return sharing == Sharing::kWarp ? target.group_threads : target.block_threads;
}

// `results` rows of `length` terms, each cut into `parts` that are combined by themselves.
struct Problem {
  Reducer reducer;
  Expr results;
  Expr length;
  Expr parts;
  llvm::function_ref<Value(Expr result, Expr position)> term;
  llvm::function_ref<void(Expr result, Expr part, Value total)> store;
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

// Returns the number of blocks.
Expr Emit(Block& block, const Problem& problem, Sharing sharing) {
  Builder& b = block.b;
  Coordinates& at = block.at;
  const int64_t along = ThreadsForResult(sharing, block.target);
  const int64_t across = block.threads / along;
  const bool columns = sharing == Sharing::kColumns;
  const Value slot = columns ? block.ThreadWithin(across) : block.ThreadOver(along);
  const Value lane = columns ? block.ThreadOver(across) : block.ThreadWithin(along);

  const shape::Dims items = {problem.parts, shape::CeilDiv(problem.results, across)};
  const ir::Index item = block.ItemIn(items);
  const Expr result = block.indexing.NewVariable(problem.results);
  const Value number = b.Add(at.Emit(item[1] * across), slot);
  const Value exists = b.Less(number, at.Emit(problem.results));
  at.Bind(result, number);

  const int64_t part_length = along * kTermsForThread;
  const Expr begin = item[0] * part_length;
  const Expr end =
      problem.parts.Is(1) ? problem.length : shape::Min(begin + part_length, problem.length);
  const Expr position = block.indexing.NewVariable(problem.length);
  Value total = block.Accumulate(problem.reducer, position, b.Add(at.Emit(begin), lane),
                                 b.Select(exists, at.Emit(end), 0), along,
                                 [&] { return problem.term(result, position); });
  total = columns ? CombineWarps(block, problem.reducer, total)
                  : block.CombineThreads(problem.reducer, total, along);
  block.If(b.And(exists, b.Equal(lane, 0)), [&] { problem.store(result, item[0], total); });
  return block.indexing.Product(items);
}

// A reduction's terms and results, by their numbers.
struct Numbered {
  explicit Numbered(ir::ReduceOp op)
      : reduce(op),
        reducer{op.getKind(), ir::DTypeOf(op)},
        results(op.getType().elementCount()),
        length(results.context().Product(ir::ReducedDims(op))) {}

  ir::Index IndexOf(Block& block, Expr result) {
    return block.indexing.Reshape(result, results, ir::DimsOf(reduce));
  }
  Value Term(Block& block, Expr result, Expr position) {
    return block.emitter.Use(
        {reduce.getInput(),
         block.indexing.ReducedIndex(reduce, IndexOf(block, result), position, length)});
  }
  void Store(Block& block, Expr result, Value total) {
    block.emitter.Store({reduce, IndexOf(block, result)}, total);
  }

  ir::ReduceOp reduce;
  Reducer reducer;
  Expr results;
  Expr length;
};

}  // namespace

void AddReduction(VersionBuilder& version, ir::ReduceOp reduce, Sharing sharing) {
  Numbered all(reduce);
  AddBlocks(version, [&](Block& block) {
    return Emit(block,
                {all.reducer, all.results, all.length, block.indexing.Constant(1),
                 [&](Expr result, Expr position) { return all.Term(block, result, position); },
                 [&](Expr result, Expr, Value total) { all.Store(block, result, total); }},
                sharing);
  });
}

void AddTwoStageReduction(VersionBuilder& version, ir::ReduceOp reduce, Sharing sharing) {
  Numbered all(reduce);
  const Expr parts =
      shape::CeilDiv(all.length, ThreadsForResult(sharing, version.target()) * kTermsForThread);
  const Expr partials = version.workspace().Reserve(all.results * parts, all.reducer.dtype);
  const auto partial = [&](Block& block, Expr result, Expr part) {
    return block.b.Address(block.InWorkspace(partials), MemoryType(block.b, all.reducer.dtype),
                           block.at.Emit(result * parts + part));
  };
  AddBlocks(version, [&](Block& block) {
    return Emit(block,
                {all.reducer, all.results, all.length, parts,
                 [&](Expr result, Expr position) { return all.Term(block, result, position); },
                 [&](Expr result, Expr part, Value total) {
                   block.b.Store(total, partial(block, result, part));
                 }},
                sharing);
  });
  AddBlocks(version, [&](Block& block) {
    const mlir::Type type = MemoryType(block.b, all.reducer.dtype);
    return Emit(
        block,
        {all.reducer, all.results, parts, block.indexing.Constant(1),
         [&](Expr result, Expr part) { return block.b.Load(type, partial(block, result, part)); },
         [&](Expr result, Expr, Value total) { all.Store(block, result, total); }},
        Sharing::kWarp);
  });
}

}  // namespace pliant::codegen::gpu
