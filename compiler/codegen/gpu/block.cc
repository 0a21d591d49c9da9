#include "compiler/codegen/gpu/block.h"

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pliant::codegen::gpu {
namespace {

using mlir::Value;
using mlir::ValueRange;
using shape::Expr;

// Terms that a thread sums among themselves before they join its total, which limits rounding
// error.
constexpr int64_t kTermsInRun = 256;

template <typename IdOp>
Value NumberAlongX(Builder& b) {
  return b.Create<mlir::arith::IndexCastUIOp>(b.I64(), b.Create<IdOp>(mlir::gpu::Dimension::x));
}

// `x` as the thread whose number differs by the bits of `distance` has it. A shuffle moves 32 bits.
Value Exchange(Builder& b, Value x, int distance, int warp) {
  const auto shuffle = [&](Value bits) {
    const Value word = b.Convert(bits, b.IntType(32), false);
    return b.Create<mlir::gpu::ShuffleOp>(word, distance, warp, mlir::gpu::ShuffleMode::XOR)
        .getShuffleResult();
  };
  const mlir::Type integer = b.IntType(static_cast<int>(x.getType().getIntOrFloatBitWidth()));
  const Value bits = x.getType() == integer ? x : b.Bitcast(x, integer);
  Value result = b.Convert(shuffle(bits), integer, false);
  if (integer == b.I64()) {
    const Value high = b.Convert(shuffle(b.Apply(Binary::kShrU, bits, 32)), integer, false);
    result = b.Or(result, b.Apply(Binary::kShl, high, 32));
  }
  return x.getType() == integer ? result : b.Bitcast(result, x.getType());
}

// The runs of consecutive threads that can exchange registers. Only the device may know their size.
class Groups {
 public:
  Groups(Block& block, const Reducer& reducer)
      : block_(block),
        b_(block.b),
        dtype_(reducer.dtype),
        least_(block.target.least_group_threads) {
    if (least_ == block.warp) return;
    const Value size = b_.Create<mlir::gpu::SubgroupSizeOp>(/*upper_bound=*/nullptr);
    size_ = b_.Create<mlir::arith::IndexCastUIOp>(b_.I64(), size);
  }

  Number size() const { return size_ ? Number(size_) : Number(least_); }
  Value own() { return b_.Apply(Binary::kDivU, block_.thread, size()); }

  // Takes the step if the thread at that distance is in the same group.
  Values IfShufflesReach(int distance, ValueRange state,
                         llvm::function_ref<Values(ValueRange)> step) {
    if (distance < least_) return step(state);
    return b_.Branch(
        b_.Less(distance, size_), [&] { return step(state); }, [&] { return Values(state); });
  }

  // Shows all threads each group's total. Returns the first among this thread's `width` threads.
  Value Publish(Value total, int64_t width) {
    type_ = total.getType();
    totals_ = block_.ReserveScratch(block_.threads / least_, dtype_);
    block_.If(b_.Equal(b_.Apply(Binary::kRemU, block_.thread, size()), 0),
              [&] { b_.Store(total, b_.Address(totals_, type_, own())); });
    block_.Barrier();
    if (width < block_.threads) {
      const Value first = b_.Apply(Binary::kDivU, b_.And(block_.thread, -width), size());
      totals_ = b_.Address(totals_, type_, first);
    }
    return b_.Load(type_, totals_);
  }

  // Takes a step for each of the later totals among them.
  Values FoldRest(int64_t width, ValueRange start,
                  llvm::function_ref<Values(Number group, Value total, ValueRange)> step) {
    const auto take = [&](Number group, ValueRange state) {
      return step(group, b_.Load(type_, b_.Address(totals_, type_, group)), state);
    };
    if (size_) return b_.For(1, b_.Apply(Binary::kDivU, width, size_), 1, start, take);
    Values state = start;
    for (int64_t group = 1; group < width / least_; ++group) state = take(group, state);
    return state;
  }

 private:
  Block& block_;
  Builder& b_;
  ir::DType dtype_;
  int64_t least_;
  Value size_;  // Null if it is always `least_`
  mlir::Type type_;
  Value totals_;
};

// A body that reads its sizes from memory stands under a condition.
bool SynchronisesUnderCondition(const Block& block) {
  mlir::Operation* parent = block.thread.getDefiningOp()->getParentOp();
  const auto stop = [](mlir::Operation* op) {
    return mlir::isa<mlir::gpu::BarrierOp, mlir::gpu::ShuffleOp>(op) ? mlir::WalkResult::interrupt()
                                                                     : mlir::WalkResult::advance();
  };
  return mlir::isa<mlir::scf::IfOp>(parent) && parent->walk(stop).wasInterrupted();
}

}  // namespace

Value BlockNumber(Builder& b) { return NumberAlongX<mlir::gpu::BlockIdOp>(b); }

void AddBlocks(VersionBuilder& version, llvm::function_ref<Expr(Block&)> schedule) {
  version.AddLaunch([&](Body& body) -> Work {
    Block block(body);
    const Expr items = schedule(block);
    // PoCL 7.1 has all threads follow the first one's branches after a condition's last barrier.
    if (SynchronisesUnderCondition(block)) block.Barrier();
    return {items, body.indexing.Constant(1)};
  });
}

Block::Block(const Body& body) : Body(body), thread(NumberAlongX<mlir::gpu::ThreadIdOp>(b)) {
  ShareUnitAmong(kBlocksToFillUnit);
}

// `scratch` is a parameter of the body's function.
void Block::ShareUnitAmong(int64_t blocks) {
  scratch.getParentRegion()->getParentOp()->setAttr(
      kResidentBlocks, mlir::StringAttr::get(begin.getContext(), llvm::Twine(blocks)));
}

Value Block::ReserveScratch(int64_t elements, ir::DType dtype) {
  return ReserveScratch(indexing.Constant(elements), dtype);
}

ir::Index Block::ItemIn(llvm::ArrayRef<Expr> extents) {
  const Expr count = indexing.Product(extents);
  const Expr variable = indexing.NewVariable(count);
  at.Bind(variable, begin);
  // Variables of their own keep the divisions out of every later index.
  const ir::Index position = indexing.NewIndex(extents);
  for (auto [own, value] : llvm::zip_equal(position, indexing.Reshape(variable, count, extents))) {
    at.Bind(own, at.Emit(value));
  }
  return position;
}

ir::Element Block::ElementAt(Value value, Expr position) const {
  return {value, indexing.Reshape(position, ir::TypeOf(value).elementCount(), ir::DimsOf(value))};
}

ir::Element Block::ElementAt(Value value, Value position) {
  const Expr variable = indexing.NewVariable(ir::TypeOf(value).elementCount());
  at.Bind(variable, position);
  return ElementAt(value, variable);
}

Expr Block::ForEachPosition(Expr count, llvm::function_ref<void(Expr)> body) {
  const Expr variable = indexing.NewVariable(count);
  const Value position = b.Add(b.Mul(begin, threads), thread);
  If(b.Less(position, at.Emit(count)), [&] {
    at.Bind(variable, position);
    body(variable);
  });
  return shape::CeilDiv(count, threads);
}

void Block::ShareOut(int64_t count, llvm::function_ref<void(Value)> body) {
  at.For(0, count, threads, [&](Value first) {
    const Value number = b.Add(first, thread);
    count % threads == 0 ? body(number) : If(b.Less(number, count), [&] { body(number); });
  });
}

void Block::BindRun(Expr variable, Value first, int64_t lanes) {
  if (lanes == 1) return at.Bind(variable, first);
  b.set_lanes(static_cast<int>(lanes));
  at.BindLanes(variable, first, {});
}

void Block::If(Value condition, llvm::function_ref<void()> then) {
  b.If(condition, [&] {
    const Coordinates::Scope scope(at);
    then();
  });
}

Value Block::If(Value condition, llvm::function_ref<Value()> then, Value otherwise) {
  const auto scoped = [&] {
    const Coordinates::Scope scope(at);
    return then();
  };
  return b.If(condition, scoped, [&] { return otherwise; });
}

Value Block::Accumulate(const Reducer& reducer, Expr variable, Value first, Value end, int64_t step,
                        llvm::function_ref<Value()> term) {
  const Value identity = reducer.Identity(b);
  const auto run = [&](Value from, Value to) {
    return at.Fold(variable, from, to, step, identity,
                   [&](Value sum) { return reducer.Combine(b, sum, term()); });
  };
  const int64_t span = kTermsInRun * step;
  const bool rounds = reducer.kind == ir::ReduceKind::kSum && reducer.dtype == ir::DType::kF32;
  if (!rounds || variable.constant() || at.facts().RangeOf(variable.extent()).max <= span) {
    return run(first, end);
  }
  return b.For(first, end, span, identity, [&](Value from, ValueRange total) -> Values {
    return {reducer.Combine(b, total[0], run(from, b.Min(b.Add(from, span), end)))};
  })[0];
}

void Block::Barrier() { b.Create<mlir::gpu::BarrierOp>(); }

Value Block::CombineThreads(const Reducer& reducer, Value x, int64_t width) {
  Groups groups(*this, reducer);
  for (int distance = static_cast<int>(std::min(width, warp)) / 2; distance > 0; distance /= 2) {
    x = groups.IfShufflesReach(distance, x, [&](ValueRange own) -> Values {
      return {reducer.Combine(b, own[0], Exchange(b, own[0], distance, target.group_threads))};
    })[0];
  }
  if (width <= target.least_group_threads) return x;
  const auto across_groups = [&] {
    const Value total = groups.Publish(x, width);
    const auto add = [&](Number /*group*/, Value next, ValueRange before) -> Values {
      return {reducer.Combine(b, before[0], next)};
    };
    const Value result = groups.FoldRest(width, total, add)[0];
    if (width <= warp) Barrier();
    return result;
  };
  return width > warp ? across_groups() : If(b.Less(groups.size(), width), across_groups, x);
}

// Each step joins two neighbouring groups, of which the later adds the earlier's total to its own.
std::pair<Value, Value> Block::ScanThreads(const Reducer& reducer, Value x) {
  // The state is a thread's own prefix, and then the total.
  const auto join = [&](ValueRange state, Value is_later, Value earlier, Value other) -> Values {
    return {b.Select(is_later, reducer.Combine(b, earlier, state[0]), state[0]),
            reducer.Combine(b, state[1], other)};
  };
  Groups groups(*this, reducer);
  Values state = {x, x};
  for (int distance = 1; distance < warp; distance *= 2) {
    state = groups.IfShufflesReach(distance, state, [&](ValueRange own) {
      const Value other = Exchange(b, own[1], distance, target.group_threads);
      return join(own, b.Equal(b.And(thread, distance), distance), other, other);
    });
  }
  state[1] = groups.Publish(state[1], threads);
  state = groups.FoldRest(threads, state, [&](Number group, Value next, ValueRange before) {
    return join(before, b.Equal(groups.own(), group), before[1], next);
  });
  Barrier();
  return {state[0], state[1]};
}

}  // namespace pliant::codegen::gpu
