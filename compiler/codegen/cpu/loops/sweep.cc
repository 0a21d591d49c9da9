#include "compiler/codegen/cpu/loops/sweep.h"

#include "fusion/cost_model.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::codegen::cpu {
namespace {

using llvm::ArrayRef;
using shape::Expr;

Values Identities(Builder& b, ArrayRef<Reducer> reducers) {
  Values identities;
  for (const Reducer& reducer : reducers) identities.push_back(b.Splat(reducer.Identity(b)));
  return identities;
}

Values CombineEach(Builder& b, ArrayRef<Reducer> reducers, ValueRange x, ValueRange y) {
  Values combined;
  for (auto [reducer, a, c] : llvm::zip_equal(reducers, x, y)) {
    combined.push_back(reducer.Combine(b, a, c));
  }
  return combined;
}

Values EmitVector(Coordinates& at, const LaneLoop& loop, Value first, Value mask, ValueRange sums,
                  LaneBody body) {
  Builder& b = at.builder();
  const Coordinates::Scope scope(at);
  at.BindLanes(loop.variable, first, mask);
  Values next = CombineEach(b, loop.reducers, sums, body());
  if (mask) {
    for (auto [updated, sum] : llvm::zip(next, sums)) updated = b.Select(mask, updated, sum);
  }
  return next;
}

// Each copy of the body has its own accumulators.
Values EmitUnrolled(Coordinates& at, const LaneLoop& loop, Value begin, Value end, LaneBody body) {
  Builder& b = at.builder();
  const size_t count = loop.reducers.size();
  Values sums;
  for (int copy = 0; copy < loop.copies; ++copy) sums.append(Identities(b, loop.reducers));
  sums = b.For(begin, end, loop.copies * b.lanes(), sums, [&](Value first, ValueRange carried) {
    Values next;
    b.Interleave(loop.copies, [&](int copy) {
      next.append(EmitVector(at, loop, b.Add(first, copy * b.lanes()), {},
                             carried.slice(copy * count, count), body));
    });
    return next;
  });
  Values total(ArrayRef(sums).take_front(count));
  for (int copy = 1; copy < loop.copies; ++copy) {
    total = CombineEach(b, loop.reducers, total, ArrayRef(sums).slice(copy * count, count));
  }
  return total;
}

}  // namespace

LoopCost CostOf(ValueRange values) {
  llvm::SetVector<mlir::Operation*> ops;
  for (Value value : values) {
    if (mlir::Operation* op = value.getDefiningOp()) ops.insert(op);
  }
  LoopCost cost;
  for (size_t i = 0; i < ops.size(); ++i) {
    if (mlir::isa<ir::MatmulOp>(ops[i])) continue;
    cost.branches |= ir::Selects(ops[i]) || mlir::isa<ir::GatherOp>(ops[i]);
    cost.instructions += fusion::InstructionCount(ops[i]);
    for (Value operand : ops[i]->getOperands()) {
      mlir::Operation* op = operand.getDefiningOp();
      if (op != nullptr && !mlir::isa<ir::StageOp, ir::ReduceOp>(op)) ops.insert(op);
    }
  }
  return cost;
}

int CopiesFor(ValueRange values, Traffic traffic) {
  constexpr int kCopies = 4;
  constexpr int64_t kLongChain = 20;
  constexpr int64_t kMostCopiedInstructions = 120;
  const LoopCost cost = CostOf(values);
  if (cost.branches || cost.instructions > kMostCopiedInstructions) return 1;
  return traffic == Traffic::kInCache || cost.instructions >= kLongChain ? kCopies : 1;
}

Values ForLanes(Coordinates& at, const LaneLoop& loop, Value begin, Value end, LaneBody body) {
  Builder& b = at.builder();
  const int64_t lanes = b.lanes();
  const int64_t longest = at.facts().RangeOf(loop.extent).max;
  const int64_t divisor = at.facts().DivisorOf(loop.extent);
  const auto last_multiple = [&](int64_t step) {
    return b.Sub(end, b.And(b.Sub(end, begin), step - 1));
  };
  Values sums = Identities(b, loop.reducers);
  if (loop.copies > 1 && longest >= loop.copies * lanes) {
    const Value stop = last_multiple(loop.copies * lanes);
    sums = EmitUnrolled(at, loop, std::exchange(begin, stop), stop, body);
    if (divisor % (loop.copies * lanes) == 0) return sums;
  }
  if (longest >= lanes) {
    const Value stop = last_multiple(lanes);
    sums =
        b.For(std::exchange(begin, stop), stop, lanes, sums, [&](Value first, ValueRange carried) {
          return EmitVector(at, loop, first, {}, carried, body);
        });
  }
  if (divisor % lanes == 0) return sums;
  at.wishes().whole_vectors.push_back(shape::Equal(shape::Mod(loop.extent, lanes), 0));
  return b.For(begin, end, lanes, sums, [&](Value first, ValueRange carried) {
    return EmitVector(at, loop, first, b.FirstLanes(b.Sub(end, first)), carried, body);
  });
}

Values Sweep(Coordinates& at, const Space& space, std::optional<BlockRange> range,
             ArrayRef<Reducer> reducers, int copies, LaneBody body) {
  Builder& b = at.builder();
  const Expr per_line = space.BlocksPerLine(at.facts());
  const LaneLoop loop = {space.position[1], space.length(), reducers, copies};
  const auto sweep_block = [&](Value block) {
    const Coordinates::Scope scope(at);
    const Value blocks = b.Max(at.Emit(per_line), 1);
    const Value line = space.extents[0].Is(1) ? b.Int(0) : b.Apply(Binary::kDivU, block, blocks);
    at.Bind(space.position[0], line);
    if (per_line.Is(1)) return ForLanes(at, loop, b.Int(0), at.Emit(space.length()), body);
    const Value first = b.Mul(b.Sub(block, b.Mul(line, blocks)), space.block_length);
    const Value end = b.Min(b.Add(first, space.block_length), at.Emit(space.length()));
    return ForLanes(at, loop, first, end, body);
  };

  Values totals;
  if (space.BlockCount(at.facts()).Is(1)) {
    totals = sweep_block(b.Int(0));
  } else {
    if (!range) range = {b.Int(0), at.Emit(space.BlockCount(at.facts()))};
    totals = b.For(range->begin, range->end, 1, Identities(b, reducers),
                   [&](Value block, ValueRange carried) {
                     return CombineEach(b, reducers, carried, sweep_block(block));
                   });
  }
  for (auto [reducer, total] : llvm::zip(reducers, totals)) total = reducer.CombineLanes(b, total);
  return totals;
}

}  // namespace pliant::codegen::cpu
