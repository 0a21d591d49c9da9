#include "compiler/codegen/gpu/schedules/tile_product.h"

#include "compiler/codegen/elements/access_patterns.h"
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"

namespace pliant::codegen::gpu {
namespace {

using shape::Expr;

// Steps along K that are summed by themselves, which limits rounding error.
constexpr int64_t kDepthOfRun = 512;

}  // namespace

Panel::Panel(Block& block, int64_t steps, int64_t size, ir::DType type)
    : width(size),
      stride(size + kColumnsForThread),
      dtype(type),
      base(block.ReserveScratch(steps * stride, type)) {}

Value Panel::At(Builder& b, Number step, Number position) const {
  return b.Address(base, MemoryType(b, dtype), b.Add(b.Mul(step, stride), position));
}

TileProduct::TileProduct(Block& block, ir::MatmulOp matmul, Expr matrix, Value first_row,
                         int64_t rows, const Panel& right)
    : block_(block),
      matmul_(matmul),
      first_row_(first_row),
      rows_(rows),
      right_(right),
      depth_(ir::DimsOf(matmul.getLhs()).back()),
      step_(block.indexing.NewVariable(depth_)),
      index_(IndexInMatrix(block, matmul, matrix)),
      own_row_(block.b.Mul(block.ThreadOver(kThreadsAcross), rows_for_thread())),
      own_column_(block.b.Mul(block.ThreadWithin(kThreadsAcross), kColumnsForThread)) {}

Values TileProduct::Zeros() {
  Builder& b = block_.b;
  return Values(rows_for_thread(), b.Splat(b.Constant(0, MemoryType(b, right_.dtype))));
}

void TileProduct::Fill(const Panel& panel, bool is_left, Value first, Value first_step) {
  Builder& b = block_.b;
  const size_t axis = index_.size() - (is_left ? 2 : 1);
  ir::Element element = {is_left ? matmul_.getLhs() : matmul_.getRhs(), index_};
  element.index[index_.size() - (is_left ? 1 : 2)] = step_;
  // Neighbouring threads take neighbouring elements in memory.
  const Expr variable = index_[axis];
  const bool along_k = !ReadsBetterAlong(element, variable, step_, block_.indexing);
  const int64_t run = along_k ? kTileDepth : panel.width;
  const mlir::Type type = MemoryType(b, panel.dtype);
  block_.at.For(0, kTileDepth * panel.width / run, block_.threads / run, [&](Value pass) {
    const Value fast = block_.ThreadWithin(run);
    const Value slow = b.Add(pass, block_.ThreadOver(run));
    const Value step = along_k ? fast : slow;
    const Value position = along_k ? slow : fast;
    block_.at.Bind(step_, b.Add(first_step, step));
    block_.at.Bind(variable, b.Add(first, position));
    const Value exists =
        b.And(b.Less(b.Add(first_step, step), block_.at.Emit(depth_)),
              b.Less(b.Add(first, position), block_.at.Emit(ir::DimsOf(matmul_)[axis])));
    const auto read = [&] {
      const bool is_signed = ir::IsSignedInteger(ir::DTypeOf(element.value));
      return b.Convert(block_.emitter.Use(element), type, is_signed);
    };
    b.Store(block_.If(exists, read, b.Constant(0, type)), panel.At(b, step, position));
  });
}

Values TileProduct::AddSteps(ValueRange sums, const Panel& left, Number left_step, Value first_step,
                             Value first_column) {
  Builder& b = block_.b;
  const mlir::Type type = MemoryType(b, right_.dtype);
  Fill(right_, /*is_left=*/false, first_column, first_step);
  block_.Barrier();
  const Values result = b.For(0, kTileDepth, 1, sums, [&](Value step, ValueRange carried) {
    const Value columns = b.Load(b.VectorOf(type), right_.At(b, step, own_column_), {},
                                 block_.target.memory.alignment);
    Values next;
    for (auto [i, sum] : llvm::enumerate(carried)) {
      const Value row = b.Add(own_row_, static_cast<int64_t>(i));
      const Value x = b.Load(type, left.At(b, b.Add(step, left_step), row));
      next.push_back(type.isF32() ? b.Fma(columns, x, sum) : b.Add(b.Mul(columns, x), sum));
    }
    return next;
  });
  block_.Barrier();
  return result;
}

Values TileProduct::Multiply(const Panel& left, Value first_column) {
  Builder& b = block_.b;
  const auto run = [&](Number begin, Value end) {
    return b.For(begin, end, kTileDepth, Zeros(), [&](Value first_step, ValueRange sums) {
      Fill(left, /*is_left=*/true, first_row_, first_step);
      return AddSteps(sums, left, 0, first_step, first_column);
    });
  };
  const Value depth = block_.at.Emit(depth_);
  if (block_.at.facts().RangeOf(depth_).max <= 2 * kDepthOfRun) return run(0, depth);
  return b.For(0, depth, kDepthOfRun, Zeros(), [&](Value begin, ValueRange totals) {
    Values sums = run(begin, b.Min(b.Add(begin, kDepthOfRun), depth));
    for (auto [sum, total] : llvm::zip_equal(sums, totals)) sum = b.Add(sum, total);
    return sums;
  });
}

// A loop that picks each sum by selects needs one copy of the epilogue, and no memory.
void TileProduct::ForEachSum(ValueRange sums, Value first_column, Action action) {
  Builder& b = block_.b;
  block_.at.For(0, rows_for_thread() * kColumnsForThread, 1, [&](Value number) {
    const Value i = b.Apply(Binary::kDivU, number, kColumnsForThread);
    const Value j = b.Apply(Binary::kRemU, number, kColumnsForThread);
    Value vector = sums[0];
    for (int row = 1; row < rows_for_thread(); ++row) {
      vector = b.Select(b.Equal(i, row), sums[row], vector);
    }
    Value sum = b.Lane(vector, 0);
    for (int lane = 1; lane < kColumnsForThread; ++lane) {
      sum = b.Select(b.Equal(j, lane), b.Lane(vector, lane), sum);
    }
    block_.at.Remember(matmul_, {}, sum);

    const Value row = b.Add(own_row_, i);
    const Value column = b.Add(own_column_, j);
    const Value positions[] = {b.Add(first_row_, row), b.Add(first_column, column)};
    Value exists = b.Constant(1, b.IntType(1));
    for (auto [position, variable, extent] : llvm::zip_equal(
             positions, llvm::ArrayRef(index_).take_back(2), ir::DimsOf(matmul_).take_back(2))) {
      block_.at.Bind(variable, position);
      exists = b.And(exists, b.Less(position, block_.at.Emit(extent)));
    }
    action(row, column, exists);
  });
}

void TileProduct::Finish(ValueRange sums, Value first_column, const fusion::Section& section) {
  ForEachSum(sums, first_column, [&](Value /*row*/, Value /*column*/, Value exists) {
    block_.If(exists, [&] { StoreEpilogue(block_, section, index_); });
  });
}

}  // namespace pliant::codegen::gpu
