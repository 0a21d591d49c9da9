#include "compiler/codegen/gpu/tensor_cores/shared_tiles.h"

#include <numeric>
#include <utility>

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"

namespace pliant::codegen::gpu {
namespace {

using shape::Expr;

// Of one cp.async, and of one row of a block that ldmatrix reads.
constexpr int64_t kChunkBytes = 16;

void CommitCopies(Builder& b) { b.CallIntrinsic("llvm.nvvm.cp.async.commit.group", {}); }

// Waits for this thread's copies, but for those of its latest `pending` commits.
void AwaitCopies(Builder& b, int64_t pending) {
  b.CallIntrinsic("llvm.nvvm.cp.async.wait.group", b.Constant(pending, b.IntType(32)));
}

}  // namespace

OperandTile::OperandTile(Block& block, const Instruction& instruction, ir::MatmulOp matmul,
                         Side side, Expr matrix, int64_t lines, int64_t steps)
    : block_(block),
      instruction_(instruction),
      side_(side),
      dtype_(side == Side::kLeft ? instruction.lhs : instruction.rhs) {
  const Value operand = side == Side::kLeft ? matmul.getLhs() : matmul.getRhs();
  element_ = {operand, IndexInMatrix(block, operand, matrix)};
  const auto axis = [&](bool is_last, int64_t size) {
    const size_t number = element_.index.size() - (is_last ? 1 : 2);
    return Axis{element_.index[number], ir::DimsOf(operand)[number], size};
  };
  lines_ = axis(side == Side::kRight, lines);
  steps_ = axis(side == Side::kLeft, steps);
  lies_by_steps_ = ReadsBetterAlong(element_, lines_.variable, steps_.variable, block.indexing);
  transposed_ = lies_by_steps_ && ir::IsHalf(dtype_);
}

// An odd number of chunks puts the eight rows of a block in different banks.
int64_t OperandTile::stride() const { return inner().size * ir::ByteSize(dtype_) + kChunkBytes; }

void OperandTile::Fetch(Value place, Value first_line, Value first_step) {
  Builder& b = block_.b;
  const int64_t size = ir::ByteSize(dtype_);
  const int64_t lanes = std::gcd(block_.at.facts().DivisorOf(inner().extent), kChunkBytes / size);
  const int64_t runs = inner().size / lanes;
  block_.ShareOut(outer().size * runs, [&](Value number) {
    // Neighbouring threads read neighbouring memory.
    const bool runs_are_near = lies_by_steps_ == transposed_;
    Value run = b.Apply(Binary::kRemU, number, runs_are_near ? runs : outer().size);
    Value row = b.Apply(Binary::kDivU, number, runs_are_near ? runs : outer().size);
    if (!runs_are_near) std::swap(run, row);
    const Value across = b.Add(transposed_ ? first_step : first_line, row);
    const Value along = b.Add(transposed_ ? first_line : first_step, b.Mul(run, lanes));
    const Value exists = b.And(b.Less(across, block_.at.Emit(outer().extent)),
                               b.Less(along, block_.at.Emit(inner().extent)));
    block_.at.Bind(outer().variable, across);
    block_.BindRun(inner().variable, along, lanes);

    const Value to = b.Offset(place, b.Add(b.Mul(row, stride()), b.Mul(run, lanes * size)));
    const bool is_chunk = instruction_.shape == Instruction::Shape::kFragments &&
                          lanes * size == kChunkBytes && ir::DTypeOf(element_.value) == dtype_;
    if (const Value from = is_chunk ? block_.emitter.AlignedVector(element_) : Value()) {
      // A copy of no bytes reads nothing, and writes zeros.
      const Value bytes = b.Select(exists, b.Constant(kChunkBytes, b.IntType(32)), 0);
      b.CallIntrinsic("llvm.nvvm.cp.async.cg.shared.global.16.s", {to, from, bytes});
      return;
    }
    const auto read = [&] { return ToMemory(b, block_.emitter.Use(element_), dtype_); };
    const Value x = block_.If(exists, read, b.Constant(0, MemoryType(b, dtype_)));
    b.Store(lanes == 1 ? x : b.Splat(x), to, {}, lanes * size);
  });
}

Value OperandTile::At(Value place, Value line, Value step) const {
  Builder& b = block_.b;
  if (transposed_) std::swap(line, step);
  return b.Offset(place, b.Add(b.Mul(line, stride()), b.Mul(step, ir::ByteSize(dtype_))));
}

Values OperandTile::Fragments(Value place, Number line, Number step) const {
  Builder& b = block_.b;
  const int64_t size = ir::ByteSize(dtype_);
  const Value low = b.And(block_.ThreadOver(8), 1);
  const Value high = b.And(block_.ThreadOver(16), 1);
  const bool is_left = side_ == Side::kLeft;
  Value row = b.Add(b.Mul(is_left ? low : high, kFragmentLines / 2), line);
  Value column = b.Add(b.Mul(is_left ? high : low, kChunkBytes / size), step);
  if (transposed_) std::swap(row, column);
  const Value offset =
      b.Add(b.Mul(b.Add(row, block_.ThreadWithin(8)), stride()), b.Mul(column, size));
  return LoadFragments(b, instruction_, b.Offset(place, offset), transposed_);
}

void AwaitFetches(Block& block) {
  CommitCopies(block.b);
  AwaitCopies(block.b, 0);
  block.Barrier();
}

// Each turn commits once, even with nothing to fetch, so that a count of commits names a slice.
Values Pipeline::Run(Block& block, Value memory, ValueRange carried, Fetch fetch,
                     Compute compute) const {
  Builder& b = block.b;
  if (stages == 1) {
    return b.For(begin, end, step, carried, [&](Value first, ValueRange so_far) {
      const Coordinates::Scope scope(block.at);
      fetch(memory, first);
      AwaitFetches(block);
      Values next = compute(memory, first, so_far);
      block.Barrier();
      return next;
    });
  }
  const auto start = [&](Value offset, Value first) {
    block.If(b.Less(first, end), [&] { fetch(b.Offset(memory, offset), first); });
    CommitCopies(b);
  };
  block.at.For(0, stages - 1, 1, [&](Value stage) {
    start(b.Mul(stage, stage_bytes), b.Add(begin, b.Mul(stage, step)));
  });
  // The offsets of the slice to compute, and of the one that was computed last.
  Values state = {b.Int(0), b.Int(bytes() - stage_bytes)};
  llvm::append_range(state, carried);
  state = b.For(begin, end, step, state, [&](Value first, ValueRange now) {
    const Coordinates::Scope scope(block.at);
    AwaitCopies(b, stages - 2);
    block.Barrier();
    start(now[1], b.Add(first, (stages - 1) * step));
    const Value after = b.Add(now[0], stage_bytes);
    Values next = {b.Select(b.Equal(after, bytes()), 0, after), now[0]};
    next.append(compute(b.Offset(memory, now[0]), first, now.drop_front(2)));
    return next;
  });
  block.Barrier();
  return Values(llvm::ArrayRef(state).drop_front(2));
}

void PutSquare(Block& block, const SumTile& tile, Value memory, Number part, Number row,
               Number column, ValueRange sums) {
  Builder& b = block.b;
  b.set_lanes(2);
  for (int i = 0; i < kSumsForThread; i += 2) {
    tile.Put(b, memory, part, b.Add(RowOfSum(block, i), row), b.Add(ColumnOfSum(block, i), column),
             b.FromLanes(sums.slice(i, 2)));
  }
}

}  // namespace pliant::codegen::gpu
