#include <map>
#include <optional>

#include "compiler/codegen/scratchpad/product.h"
#include "compiler/codegen/scratchpad/schedules.h"

namespace pliant::codegen::scratchpad {
namespace {

using shape::Expr;

class StitchedRows {
 public:
  StitchedRows(Tiles& tiles, const fusion::RowTiling& tiling)
      : tiles_(tiles),
        tiling_(tiling),
        block_(tiles, tiling.has_matmul() ? tiling.rows[0] : tiles.indexing.Constant(1),
               tiling.rows.back()) {
    const int64_t matmuls = llvm::count_if(
        tiling.steps, [](const fusion::Step& step) { return step.matmul != nullptr; });
    for (const fusion::Step& step : tiling.steps) {
      if (step.matmul)
        products_.try_emplace(&step, tiles, array_ ? *array_ : array_.emplace(tiles), step,
                              tiles.sizes.panel_bytes / (2 * matmuls));
    }
  }

  void Emit() {
    Expr size = tiles_.LinesInTile(LongestRow(tiling_, tiles_.indexing));
    if (array_) size = shape::Min(size, tiles_.sizes.rows);
    block_.ForEach(tiles_, tiles_.at.Emit(size), [&] {
      for (const fusion::Step& step : tiling_.steps) {
        for (const Value value : step.values) {
          if (IsReadBy(tiling_.steps, value)) Keep(value);
        }
        step.matmul ? products_.at(&step).Emit(block_) : EmitValue(step.values.front());
      }
    });
  }

 private:
  Expr ColumnsOf(Value value) const { return tiles_.indexing.Product(tiling_.ColumnDims(value)); }

  void Keep(Value value) {
    const Expr columns = ColumnsOf(value);
    const Value memory =
        tiles_.NewBuffer(tiles_.MostFor(block_.extents[1], columns)[2], ir::DTypeOf(value));
    tiles_.emitter.Place(value, {.base = memory,
                                 .row_offset = block_.within * columns,
                                 .row_rank = tiling_.row_rank.at(value)});
  }

  ir::Index IndexIn(Value value, Expr column) const {
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(value);
    ir::Index index = tiles_.indexing.Reshape({block_.matrix, block_.row}, block_.extents,
                                              dims.take_front(tiling_.row_rank.at(value)));
    llvm::append_range(
        index, tiles_.indexing.Reshape(column, ColumnsOf(value), tiling_.ColumnDims(value)));
    return index;
  }

  void EmitValue(Value value) {
    const Expr columns = ColumnsOf(value);
    const Expr column = tiles_.indexing.NewVariable(columns);
    const auto bind = [&](Value row) {
      block_.Bind(tiles_, row);
      return IndexIn(value, column);
    };
    if (auto reduce = value.getDefiningOp<ir::ReduceOp>(); reduce && columns.Is(1))
      return tiles_.ReduceRows(reduce, block_.count, block_.extents[1], bind);
    tiles_.Each(block_.count, tiles_.at.Emit(columns), tiles_.MostFor(block_.extents[1], columns),
                [&](Value row, Value position) {
                  tiles_.at.Bind(column, position);
                  tiles_.Produce({value, bind(row)});
                });
  }

  Tiles& tiles_;
  const fusion::RowTiling& tiling_;
  RowBlock block_;
  std::optional<ArrayBuffers> array_;
  std::map<const fusion::Step*, Product> products_;
};

}  // namespace

void SweepStitchedRows(Tiles& tiles, const fusion::RowTiling& tiling) {
  StitchedRows(tiles, tiling).Emit();
}

}  // namespace pliant::codegen::scratchpad
