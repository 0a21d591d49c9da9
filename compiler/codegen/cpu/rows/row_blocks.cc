#include "compiler/codegen/cpu/rows/row_blocks.h"

#include <algorithm>

#include "compiler/codegen/cpu/matmul/matrix_tile.h"
#include "llvm/Support/MathExtras.h"

namespace pliant::codegen::cpu {
namespace {

// The `part`-th of `parts` shares of `total` that differ by at most one.
Share EvenShare(Builder& b, Value total, Value parts, Value part) {
  const Value least = b.Apply(Binary::kDivU, total, parts);
  const Value extra = b.Apply(Binary::kRemU, total, parts);
  return {b.Add(b.Mul(part, least), b.Min(part, extra)),
          b.Add(least, b.Convert(b.Less(part, extra), b.I64(), false))};
}

}  // namespace

RowBlocks::RowBlocks(Body& body, const shape::Dims& extents, int64_t most_rows)
    : extents(extents),
      matrix(body.indexing.NewVariable(extents[0])),
      row(body.indexing.NewVariable(extents[1])),
      body_(body),
      most_rows_(most_rows),
      per_matrix_(body.at.facts().Simplify(shape::CeilDiv(extents[1], most_rows))) {}

shape::Range RowBlocks::Sizes() const {
  const shape::Range range = body_.at.facts().RangeOf(extents[1]);
  // Where there are several blocks, each is at least half full.
  const int64_t least = range.max > most_rows_ ? std::min(range.min, most_rows_ / 2) : range.min;
  return {std::max<int64_t>(least, 1), std::min(range.max, most_rows_)};
}

void RowBlocks::Enter(Value block) {
  Builder& b = body_.b;
  const Value blocks = b.Max(body_.at.Emit(per_matrix_), 1);
  body_.at.Bind(matrix, b.Apply(Binary::kDivU, block, blocks));
  const Share share =
      EvenShare(b, body_.at.Emit(extents[1]), blocks, b.Apply(Binary::kRemU, block, blocks));
  first_row = share.first;
  row_count = share.count;
}

RowTiles::RowTiles(Body& body, const RowBlocks& rows, const ProductForm& form)
    : height(form.TileRows(body.target)),
      b_(body.b),
      rows_(rows),
      in_matrices_(form.UsesMatrices()) {}

std::set<int64_t> RowTiles::Heights() const {
  std::set<int64_t> heights;
  const shape::Range sizes = rows_.Sizes();
  for (int64_t rows = sizes.min; rows <= sizes.max; ++rows) {
    const int64_t tiles = llvm::divideCeil(rows, height);
    heights.insert({rows / tiles, (rows + tiles - 1) / tiles});
  }
  return heights;
}

Value RowTiles::Count() const { return b_.Max(b_.CeilDiv(rows_.row_count, height), 1); }

Share RowTiles::Own(Value tile) const {
  if (!in_matrices_) return EvenShare(b_, rows_.row_count, Count(), tile);
  const Value first = b_.Mul(tile, height);
  return {first, b_.Min(b_.Sub(rows_.row_count, first), height)};
}

// A block has all the rows of its matrix, or more than a register does.
Share RowTiles::Computed(const Share& own) const {
  if (!in_matrices_) return own;
  const Value count = b_.Max(own.count, b_.Min(rows_.row_count, kMatrixRows));
  return {b_.Sub(b_.Add(own.first, own.count), count), count};
}

}  // namespace pliant::codegen::cpu
