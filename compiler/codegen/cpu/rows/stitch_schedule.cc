
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "compiler/codegen/cpu/matmul/direct_product.h"
#include "compiler/codegen/cpu/matmul/matrix_tile.h"
#include "compiler/codegen/cpu/matmul/panel_product.h"
#include "compiler/codegen/cpu/rows/row_passes.h"
#include "compiler/codegen/cpu/schedules.h"

namespace pliant::codegen::cpu {
namespace {

using fusion::RowTiling;
using fusion::Step;
using llvm::ArrayRef;
using shape::Expr;

// Each is a matmul, or the steps between two, which run together for one row at a time.
std::vector<ArrayRef<Step>> SplitIntoPhases(ArrayRef<Step> steps) {
  std::vector<ArrayRef<Step>> phases;
  while (!steps.empty()) {
    phases.push_back(steps.front().matmul
                         ? steps.take_front()
                         : steps.take_until([](const Step& step) { return step.matmul; }));
    steps = steps.drop_front(phases.back().size());
  }
  return phases;
}

// Gives scratch to the values of `phase` that are read: `block_rows` rows, of which `row_in_block`
// is the current one, if a later phase reads them, and otherwise one row.
void PlaceValues(Body& body, const RowTiling& tiling, ArrayRef<Step> phase, Expr block_rows,
                 Expr row_in_block) {
  const ArrayRef<Step> later(phase.end(), ArrayRef(tiling.steps).end());
  for (const Step& step : phase) {
    for (Value value : step.values) {
      const bool outlives = IsReadBy(later, value);
      if (!outlives && !IsReadBy(phase, value)) continue;
      const Expr columns = body.indexing.Product(tiling.ColumnDims(value));
      if (!outlives && columns.Is(1)) continue;
      const Expr stride =
          columns.Is(1) ? columns : shape::CeilDiv(columns, body.b.lanes()) * body.b.lanes();
      body.emitter.Place(
          value,
          {.base = body.ReserveScratch(outlives ? stride * block_rows : stride, ir::DTypeOf(value)),
           .row_offset = outlives ? row_in_block * stride : body.indexing.Constant(0),
           .row_rank = tiling.row_rank.at(value)});
    }
  }
}

// A matmul step. Its whole right operand is packed in scratch, unless one row reads it in place.
class StitchedProduct {
 public:
  StitchedProduct(Body& body, const Step& step, const RowBlocks& rows)
      : body_(body), bands_(body, step, rows) {
    if (IsDirect(step.matmul, body.at.facts())) return;
    packed_ = std::make_unique<PanelProduct>(body, bands_, /*prefetches=*/0);
    kept_.emplace(body, bands_);
  }

  void Multiply(Value is_first_item) {
    if (packed_ == nullptr) {
      return body_.at.For(0, body_.at.Emit(bands_.count()), 1,
                          [&](Value band) { EmitDirectProduct(body_, bands_, band); });
    }
    kept_->Refresh(is_first_item);
    const Share all_tiles = {body_.b.Int(0), bands_.tiles.Count()};
    packed_->LocateRows(all_tiles);
    kept_->ForBands(
        [&](Value band, Value address) { packed_->Multiply(band, address, all_tiles); });
  }

  bool UsesMatrices() const { return packed_ != nullptr && bands_.form.UsesMatrices(); }
  Expr Cycles() const { return bands_.count() * bands_.Cycles(bands_.rows.most_rows()); }

 private:
  Body& body_;
  Bands bands_;
  std::unique_ptr<PanelProduct> packed_;
  std::optional<KeptPanels> kept_;
};

}  // namespace

void AddStitchedRows(VersionBuilder& version, const RowTiling& tiling) {
  version.AddLaunch([&](Body& body) -> Work {
    PlaceValues(body, tiling, tiling.steps, body.indexing.Constant(1), body.indexing.Constant(0));
    const ir::Index row = body.indexing.NewIndex(tiling.rows);
    body.at.ForEach(row[0], body.begin, body.end,
                    [&] { EmitRowPasses(body, tiling, tiling.steps, row); });
    return {tiling.rows[0], version.CyclesFor(LongestRow(tiling, body.indexing))};
  });
}

void AddStitchedBlocks(VersionBuilder& version, const RowTiling& tiling) {
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    RowBlocks rows(body, tiling.rows, kStitchedRowsInBlock);
    const Expr first_row = body.indexing.NewVariable(tiling.rows[1]);
    const std::vector<ArrayRef<Step>> phases = SplitIntoPhases(tiling.steps);
    std::deque<StitchedProduct> products;
    Expr cycles = version.CyclesFor(LongestRow(tiling, body.indexing)) * rows.most_rows();
    for (ArrayRef<Step> phase : phases) {
      PlaceValues(body, tiling, phase, rows.most_rows(), rows.row - first_row);
      if (!phase.front().matmul) continue;
      cycles = cycles + products.emplace_back(body, phase.front(), rows).Cycles();
    }

    const auto compute = [&](Value item) {
      const Coordinates::Scope scope(body.at);
      rows.Enter(item);
      body.at.Bind(first_row, rows.first_row);

      auto product = products.begin();
      for (ArrayRef<Step> phase : phases) {
        if (phase.front().matmul) {
          (product++)->Multiply(b.Equal(item, body.begin));
          continue;
        }
        body.at.ForEach(rows.row, rows.first_row, b.Add(rows.first_row, rows.row_count),
                        [&] { EmitRowPasses(body, tiling, phase, {rows.matrix, rows.row}); });
      }
    };
    WithMatrixRegisters(b, llvm::any_of(products, std::mem_fn(&StitchedProduct::UsesMatrices)),
                        body.at.Emit(tiling.rows[1]),
                        [&] { b.For(body.begin, body.end, 1, compute); });
    return {rows.count(), cycles};
  });
}

void AddUnstitchedRows(VersionBuilder& version, const RowTiling& tiling, ArrayRef<Step> steps,
                       bool splits_rows) {
  for (const Step& step : steps) {
    const Value value = step.values.front();
    if (IsReadBy(tiling.steps, value)) version.KeepInWorkspace(value);
    if (const ir::ReduceOp reduce = AsRowReduction(value)) {
      (splits_rows ? AddSplitRowReduction : AddRowReduction)(version, reduce);
    } else {
      AddLoop(version, value);
    }
  }
}

}  // namespace pliant::codegen::cpu
