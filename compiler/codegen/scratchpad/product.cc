#include "compiler/codegen/scratchpad/product.h"

#include <algorithm>

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/scratchpad/lowering/spelling.h"
#include "compiler/codegen/scratchpad/schedules.h"

namespace pliant::codegen::scratchpad {
namespace {

using shape::Expr;

constexpr int64_t kMostPanelSlots = 256;
// So many tiles of the right operand are loaded ahead, which covers the loads of an epilogue.
constexpr int64_t kRightSlots = 4;

}  // namespace

RowBlock::RowBlock(const Tiles& tiles, Expr matrices, Expr all_rows)
    : extents({matrices, all_rows}),
      matrix(tiles.indexing.NewVariable(matrices)),
      row(tiles.indexing.NewVariable(all_rows)),
      within(tiles.indexing.NewVariable(all_rows)) {}

void RowBlock::ForEach(Tiles& tiles, Number size, llvm::function_ref<void()> body) {
  Builder& b = tiles.b;
  const Value all_rows = tiles.at.Emit(extents[1]);
  tiles.at.ForEach(matrix, 0, tiles.at.Emit(extents[0]), [&] {
    tiles.ForEachPart(all_rows, size, [&](Value start, Value length) {
      first = start;
      count = length;
      ordinal = b.Add(b.Mul(tiles.at.Emit(matrix), b.CeilDiv(all_rows, size)),
                      b.Apply(Binary::kDivU, first, size));
      body();
    });
  });
}

void RowBlock::Bind(Tiles& tiles, Value number) const {
  tiles.at.Bind(row, tiles.b.Add(first, number));
  tiles.at.Bind(within, number);
}

ArrayBuffers::ArrayBuffers(Tiles& tiles) {
  const auto two_of = [&](Space space, int64_t rows) {
    return tiles.b.Create<BufferOp>(space, rows * tiles.sizes.side * kSumBytes, 2);
  };
  a = two_of(Space::kA, tiles.sizes.rows);
  b = two_of(Space::kB, tiles.sizes.side);
  c = two_of(Space::kC, tiles.sizes.rows);
}

// A depth of 0 takes one step too, which gives zeros.
Product::Product(Tiles& tiles, const ArrayBuffers& array, const fusion::Section& section,
                 int64_t panel_bytes)
    : tiles_(tiles),
      b_(tiles.b),
      array_(array),
      section_(section),
      matmul_(section.matmul),
      type_(ir::IsFloat(ir::DTypeOf(matmul_)) ? b_.F32() : b_.IntType(8)),
      depth_(ir::DimsOf(matmul_.getLhs()).back()),
      steps_(shape::Max(shape::CeilDiv(depth_, tiles.sizes.side), 1)) {
  const int64_t line_bytes = tiles.sizes.side * BytesOf(type_);
  const int64_t useful = 2 * std::min(tiles.at.facts().RangeOf(steps_).max, kMostPanelSlots / 2);
  panel_slots_ = std::clamp<int64_t>(panel_bytes / (tiles.sizes.rows * line_bytes), 2, useful);
  panel_ = b_.Create<BufferOp>(Space::kUnified, tiles.sizes.rows * line_bytes, panel_slots_);
  right_ = b_.Create<BufferOp>(Space::kUnified, tiles.sizes.side * line_bytes, kRightSlots);
}

ir::Index Product::IndexOf(const RowBlock& block, Expr row, Expr column) const {
  ir::Index index = tiles_.indexing.Reshape(block.matrix, block.extents[0],
                                            ir::DimsOf(matmul_->getResult(0)).drop_back(2));
  index.insert(index.end(), {row, column});
  return index;
}

Value Product::Dense(Value memory, Value columns, int64_t bytes) {
  return b_.Create<ViewOp>(memory, b_.Int(0), b_.Mul(columns, bytes), b_.Int(bytes));
}

void Product::Fill(Value memory, Value rows, Value columns, int64_t most_rows,
                   llvm::function_ref<ir::Element(Value, Value)> element) {
  const int64_t side = tiles_.sizes.side;
  tiles_.Each(rows, columns, {most_rows, side, most_rows * side}, [&](Value row, Value column) {
    const Value x = tiles_.emitter.Use(element(row, column));
    b_.Store(x, b_.Address(memory, type_, b_.Add(b_.Mul(row, columns), column)));
  });
}

Value Product::Feed(Value memory, Value buffer, Value rows, Value columns) {
  const Value to = Dense(b_.Create<SlotOp>(buffer, /*number=*/nullptr), columns, BytesOf(type_));
  b_.Create<DmaOp>(TypeName(type_), rows, columns,
                   ValueRange{to, Dense(memory, columns, BytesOf(type_))});
  return to;
}

// The left operand's tiles take the panel's slots in turn. If a block's all fit, they are loaded
// with the first columns, and stay for the others.
void Product::Emit(const RowBlock& block) {
  Coordinates& at = tiles_.at;
  const int64_t side = tiles_.sizes.side;
  const Expr width = ir::DimsOf(matmul_).back();
  const Expr column = tiles_.indexing.NewVariable(width);
  const Expr term = tiles_.indexing.NewVariable(depth_);
  const mlir::Type sum_type = MemoryType(b_, ir::DTypeOf(matmul_));
  const Value steps = at.Emit(steps_);
  tiles_.ForEachPart(at.Emit(width), side, [&](Value first_column, Value columns) {
    const Value sums = b_.Create<SlotOp>(array_.c, /*number=*/nullptr);
    const Value loads_left = b_.Or(b_.Equal(first_column, 0), b_.Less(panel_slots_, steps));
    at.For(0, steps, 1, [&](Value step) {
      const Value first_term = b_.Mul(step, side);
      const Value terms = b_.Min(b_.Sub(at.Emit(depth_), first_term), side);
      const Value left = b_.Create<SlotOp>(
          panel_,
          b_.Apply(Binary::kRemU, b_.Add(b_.Mul(block.ordinal, steps), step), panel_slots_));
      b_.If(loads_left, [&] {
        Fill(left, block.count, terms, tiles_.sizes.rows, [&](Value i, Value k) -> ir::Element {
          block.Bind(tiles_, i);
          at.Bind(term, b_.Add(first_term, k));
          return {matmul_.getLhs(), IndexOf(block, block.row, term)};
        });
      });
      const Value right = b_.Create<SlotOp>(right_, /*number=*/nullptr);
      Fill(right, terms, columns, side, [&](Value k, Value j) -> ir::Element {
        at.Bind(term, b_.Add(first_term, k));
        at.Bind(column, b_.Add(first_column, j));
        return {matmul_.getRhs(), IndexOf(block, term, column)};
      });
      b_.Create<MatmulOp>(
          TypeName(sum_type), block.count, columns,
          ValueRange{Dense(sums, columns, kSumBytes), Feed(left, array_.a, block.count, terms),
                     Feed(right, array_.b, terms, columns), terms, b_.Less(0, step)});
    });
    tiles_.Each(
        block.count, columns, {tiles_.sizes.rows, side, tiles_.sizes.rows * side},
        [&](Value i, Value j) {
          block.Bind(tiles_, i);
          at.Bind(column, b_.Add(first_column, j));
          at.Remember(matmul_, {},
                      b_.Load(sum_type, b_.Address(sums, sum_type, b_.Add(b_.Mul(i, columns), j))));
          const ir::Index index = IndexOf(block, block.row, column);
          for (const Value value : section_.values)
            tiles_.Produce({value, fusion::EpilogueIndex(matmul_, value, index, tiles_.indexing)});
        });
  });
}

void SweepMatmul(Tiles& tiles, const fusion::Section& section) {
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(section.matmul->getResult(0));
  const ArrayBuffers array(tiles);
  Product product(tiles, array, section, tiles.sizes.panel_bytes);
  RowBlock block(tiles, tiles.indexing.Product(dims.drop_back(2)), dims.drop_back().back());
  block.ForEach(tiles, tiles.sizes.rows, [&] { product.Emit(block); });
}

}  // namespace pliant::codegen::scratchpad
