#include "compiler/codegen/cpu/row_blocks.h"

#include <algorithm>

#include "llvm/Support/MathExtras.h"

namespace pliant::codegen::cpu {

using mlir::Value;

Share EvenShare(Builder& b, Value total, Value parts, Value part) {
  const Value least = b.Apply(Binary::kDivU, total, parts);
  const Value extra = b.Apply(Binary::kRemU, total, parts);
  return {b.Add(b.Mul(part, least), b.Min(part, extra)),
          b.Add(least, b.Convert(b.Less(part, extra), b.I64(), false))};
}

RowBlocks::RowBlocks(Body& body, const shape::Dims& extents, int64_t most_rows)
    : extents(extents),
      matrix(body.indexing.NewVariable(extents[0])),
      row(body.indexing.NewVariable(extents[1])),
      body_(body),
      most_rows_(most_rows),
      per_matrix_(body.at.facts().Simplify(shape::CeilDiv(extents[1], most_rows))) {}

std::set<int64_t> RowBlocks::TileHeights() const {
  const shape::Range range = body_.at.facts().RangeOf(extents[1]);
  std::set<int64_t> heights;
  // Where there are several blocks, each is at least half full.
  const int64_t least = range.max > most_rows_ ? std::min(range.min, most_rows_ / 2) : range.min;
  for (int64_t rows = std::max<int64_t>(least, 1); rows <= std::min(range.max, most_rows_);
       ++rows) {
    const int64_t tiles = llvm::divideCeil(rows, body_.target.tile_rows);
    heights.insert({rows / tiles, (rows + tiles - 1) / tiles});
  }
  return heights;
}

void RowBlocks::Enter(Value block) {
  Builder& b = body_.b;
  const Value blocks = b.Max(body_.at.Emit(per_matrix_), 1);
  body_.at.Bind(matrix, b.Apply(Binary::kDivU, block, blocks));
  const Share share =
      EvenShare(b, body_.at.Emit(extents[1]), blocks, b.Apply(Binary::kRemU, block, blocks));
  first_row = share.first;
  row_count = share.count;
  tile_count = b.Max(b.CeilDiv(row_count, body_.target.tile_rows), 1);
}

}  // namespace pliant::codegen::cpu
