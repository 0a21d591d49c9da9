#include "compiler/codegen/cpu/matmul/bands.h"

#include <algorithm>

#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/elements/element_types.h"

namespace pliant::codegen::cpu {

using shape::Expr;

Bands::Bands(Body& body, const fusion::Section& section, const RowBlocks& rows)
    : rows(rows),
      form(ChooseForm(section.matmul, body.target)),
      tiles(body, rows, form),
      depth(ir::DimsOf(ir::MatmulOp(section.matmul).getLhs()).back()),
      columns(ir::DimsOf(ir::MatmulOp(section.matmul)).back()),
      column(body.indexing.NewVariable(columns)),
      body_(body),
      section_(section),
      batch_(
          body.indexing.Reshape(rows.matrix, rows.extents[0], ir::DimsOf(matmul()).drop_back(2))) {}

// Fetching the right operand costs about as much as a few more rows.
Expr Bands::Cycles(Expr row_count) const {
  constexpr int64_t kFmasPerCycle = 2;
  constexpr int64_t kRowsThatFetchingCosts = 2;
  constexpr int64_t kStepsThatEpilogueCosts = 8;
  const int64_t width = std::min(body_.at.facts().RangeOf(columns).max, kBandWidth);
  constexpr int64_t kRowsThatMatricesTakeAtOnce = 4;
  const Expr words = shape::CeilDiv(depth, form.instruction->word_depth());
  if (form.UsesMatrices()) row_count = shape::CeilDiv(row_count, kRowsThatMatricesTakeAtOnce);
  return (row_count + kRowsThatFetchingCosts) * (words + kStepsThatEpilogueCosts) *
         std::max<int64_t>(width / body_.b.lanes() / kFmasPerCycle, 1);
}

ir::Index Bands::IndexOf(Expr row, Expr within_row) const {
  ir::Index index = batch_;
  index.insert(index.end(), {row, within_row});
  return index;
}

ir::Element Bands::Lhs(Expr k) const { return {matmul().getLhs(), IndexOf(rows.row, k)}; }
ir::Element Bands::Rhs(Expr k) const { return {matmul().getRhs(), IndexOf(k, column)}; }

void Bands::Enter(Value band) {
  Builder& b = body_.b;
  first_column = b.Mul(band, kBandWidth);
  end_column = b.Add(first_column, kBandWidth);
  if (body_.at.facts().DivisorOf(columns) % kBandWidth != 0) {
    end_column = b.Min(end_column, body_.at.Emit(columns));
  }
}

void Bands::PrefetchEpilogue(const Share& band_rows) {
  constexpr int64_t kFloatsInLine = 16;
  Builder& b = body_.b;
  body_.at.ForEach(rows.row, band_rows.first, b.Add(band_rows.first, band_rows.count), [&] {
    const Value first =
        b.Add(body_.at.Emit((rows.matrix * rows.extents[1] + rows.row) * columns), first_column);
    for (int64_t line = 0; line < kBandWidth; line += kFloatsInLine) {
      body_.emitter.Prefetch(matmul().getType().elementCount(), b.Add(first, line));
    }
  });
}

void Bands::EmitEpilogue(const Share& band_rows, Value sums) {
  Builder& b = body_.b;
  Coordinates& at = body_.at;
  const ir::Index index = IndexOf(rows.row, column);
  const mlir::Type type = MemoryType(b, ir::DTypeOf(matmul()));
  const LaneLoop loop = {column, columns, {}, CopiesFor(section_.values, Traffic::kInCache)};
  at.For(0, band_rows.count, 1, [&](Value row) {
    at.Bind(rows.row, b.Add(band_rows.first, row));
    ForLanes(at, loop, first_column, end_column, [&] {
      const Value offset = b.Add(b.Mul(row, kBandWidth), b.Sub(at.EmitFirst(column), first_column));
      at.Remember(matmul(), {}, b.Load(b.VectorOf(type), b.Address(sums, type, offset)));
      for (Value value : section_.values) {
        const ir::Element element = {value,
                                     fusion::EpilogueIndex(matmul(), value, index, body_.indexing)};
        body_.emitter.Store(element, body_.emitter.Compute(element));
      }
      return Values();
    });
  });
}

}  // namespace pliant::codegen::cpu
