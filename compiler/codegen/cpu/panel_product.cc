#include "compiler/codegen/cpu/panel_product.h"

#include <algorithm>

#include "compiler/codegen/cpu/sweep.h"
#include "compiler/codegen/cpu/transpose.h"
#include "llvm/Support/MathExtras.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using shape::Expr;

Expr BlockCount(Expr extent, int64_t most, const shape::ConstraintGraph& facts) {
  if (facts.RangeOf(extent).max <= most) return facts.context().Constant(1);
  return shape::Max(shape::CeilDiv(extent, most), 1);
}

Expr RunLength(ir::MatmulOp matmul, ir::Indexing& indexing) {
  const std::optional<fusion::LhsAccess> access = fusion::FindLhsAccess(matmul.getLhs(), indexing);
  // Fusion proved that the offset separates. A version's further facts may give it a form in which
  // that does not show, and runs of one column are right in any case.
  return access ? access->run_length : indexing.Constant(1);
}

// `expr` with each variable that is not already 0 replaced.
Expr Replace(Expr expr, std::initializer_list<std::pair<Expr, Expr>> replacements) {
  shape::Substitution substitution;
  for (const auto& [variable, value] : replacements) {
    if (!variable.constant()) substitution[variable] = value;
  }
  return shape::Substitute(expr, substitution);
}

int64_t WidestBand(const Bands& bands, const Body& body) {
  return std::clamp<int64_t>(body.at.facts().RangeOf(bands.columns).max, 1, kBandWidth);
}

int64_t PanelWidth(const Bands& bands, const Body& body) {
  if (bands.matmul().getPacked()) return ir::kPanelWidth;
  return std::min<int64_t>(body.target.tile_columns(),
                           llvm::alignTo(WidestBand(bands, body), body.target.lanes));
}

// Transposed tiles are written whole, so the depth of a panel in scratch is rounded up.
Expr PanelDepth(const Bands& bands, int lanes) {
  return bands.matmul().getPacked() ? bands.depth : shape::CeilDiv(bands.depth, lanes) * lanes;
}

}  // namespace

PanelProduct::PanelProduct(Body& body, Bands& bands, int prefetches)
    : body_(body),
      b_(body.b),
      bands_(bands),
      rows_(bands.rows),
      prefetches_(bands.matmul().getPacked() ? prefetches : 0),
      run_length_(RunLength(bands.matmul(), body.indexing)),
      runs_(run_length_ == bands.depth ? body.indexing.Constant(1)
                                       : shape::FloorDiv(bands.depth, run_length_)),
      blocks_per_run_(BlockCount(run_length_, kDepthOfBlock, body.at.facts())),
      run_(body.indexing.NewVariable(runs_)),
      step_(body.indexing.NewVariable(run_length_)),
      panel_width_(PanelWidth(bands, body)),
      panel_size_(PanelDepth(bands, b_.lanes()) * panel_width_) {
  const ir::Element lhs = body.indexing.ThroughViews(bands.Lhs(run_ * run_length_ + step_));
  const Storage& storage = body.emitter.StorageOf(lhs.value);
  lhs_base_ = storage.base;
  lhs_offset_ = storage.OffsetOf(lhs, body.indexing);
  const Expr kept_rows =
      HasOneDepthBlock() ? body.indexing.Constant(body.target.tile_rows) : rows_.most_rows();
  sums_ = body.ReserveScratch(kept_rows * kBandWidth, ir::DTypeOf(bands.matmul()));
  row_offsets_ = body.ReserveScratch(rows_.most_rows(), ir::DType::kI64);
}

Expr PanelProduct::band_size() const {
  return panel_size_ * llvm::divideCeilSigned(WidestBand(bands_, body_), panel_width_);
}

TileForm PanelProduct::Form() const {
  TileForm form = {.rows = rows_.TileHeights(), .panel_width = panel_width_};
  const shape::Range range = body_.at.facts().RangeOf(bands_.columns);
  const int64_t last = std::min(range.max, range.min + kBandWidth);
  for (int64_t columns = std::max<int64_t>(range.min, 1); columns <= last; ++columns) {
    form.vectors.insert((columns - 1) % kBandWidth / b_.lanes() + 1);
  }
  if (range.max >= kBandWidth) form.vectors.insert(kBandWidth / b_.lanes());
  const std::optional<Expr> step =
      step_.constant() ? body_.indexing.Constant(1) : shape::StrideAlong(lhs_offset_, step_);
  form.unit_lhs_step = step && step->Is(1);
  form.integer_sums = ir::DTypeOf(bands_.matmul()) == ir::DType::kI32;
  form.prefetches = prefetches_;
  return form;
}

Value PanelProduct::WeightBand(Value band) {
  return b_.Address(body_.emitter.StorageOf(bands_.matmul().getRhs()).base, b_.F32(),
                    b_.Mul(band, body_.at.Emit(band_size())));
}

// Lanes past the last column are zero, because stale denormals would slow the FMAs.
void PanelProduct::Pack(Value band, Value destination) {
  Coordinates& at = body_.at;
  bands_.Enter(band);
  const Expr k = body_.indexing.NewVariable(bands_.depth);
  const ir::Element element = bands_.Rhs(k);
  const Value panel_size = at.Emit(panel_size_);
  const auto address = [&](Value step, Value column) {
    const Value within_band = b_.Sub(column, bands_.first_column);
    const Value panel = b_.Mul(b_.Apply(Binary::kDivU, within_band, panel_width_), panel_size);
    const Value within_panel = b_.Apply(Binary::kRemU, within_band, panel_width_);
    return b_.Address(destination, b_.F32(),
                      b_.Add(b_.Add(panel, within_panel), b_.Mul(step, panel_width_)));
  };
  if (ReadsBetterAlong(element, k, bands_.column, body_.indexing)) {
    b_.For(bands_.first_column, bands_.end_column, b_.lanes(), [&](Value column) {
      const Coordinates::Scope outer(at);
      b_.For(0, at.Emit(bands_.depth), b_.lanes(), [&](Value step) {
        const Coordinates::Scope inner(at);
        EmitTransposedTile(body_, element, {k, bands_.depth, step},
                           {bands_.column, bands_.columns, column}, address(step, column),
                           panel_width_);
      });
    });
    return;
  }
  at.ForEach(k, 0, at.Emit(bands_.depth), [&] {
    ForLanes(at, {bands_.column, bands_.columns}, bands_.first_column, bands_.end_column, [&] {
      const Value value = b_.Splat(body_.emitter.Use(element));
      b_.Store(at.mask() ? b_.Select(at.mask(), value, 0) : value,
               address(at.EmitFirst(k), at.EmitFirst(bands_.column)));
      return Values();
    });
  });
}

Value PanelProduct::RhsIdentity() {
  const Expr k = body_.indexing.NewVariable(bands_.depth);
  const Expr offset = body_.indexing.Flatten(body_.indexing.ThroughViews(bands_.Rhs(k)));
  if (!fusion::IsSeparable(offset, rows_.matrix, {k, bands_.column})) {
    return body_.at.Emit(rows_.matrix);
  }
  const Expr zero = body_.indexing.Constant(0);
  return body_.at.Emit(Replace(offset, {{k, zero}, {bands_.column, zero}}));
}

Expr PanelProduct::LhsOffset(Expr row, Expr run, Expr step) const {
  return Replace(lhs_offset_, {{rows_.row, row}, {run_, run}, {step_, step}});
}

void PanelProduct::LocateRows() {
  const Expr zero = body_.indexing.Constant(0);
  b_.For(0, rows_.row_count, 1, [&](Value row) {
    const Coordinates::Scope scope(body_.at);
    body_.at.Bind(rows_.row, b_.Add(rows_.first_row, row));
    b_.Store(body_.at.Emit(LhsOffset(rows_.row, zero, zero)),
             b_.Address(row_offsets_, b_.I64(), row));
  });
}

PanelProduct::DepthBlock PanelProduct::DepthBlockAt(Value number) {
  const Value length = b_.Min(body_.at.Emit(run_length_), body_.at.Emit(bands_.depth));
  const Value per_run = body_.at.Emit(blocks_per_run_);
  const Value run = b_.Apply(Binary::kDivU, number, per_run);
  const Value step =
      b_.Min(b_.Mul(b_.Apply(Binary::kRemU, number, per_run), kDepthOfBlock), length);
  return {run, step, b_.Add(b_.Mul(run, length), step),
          b_.Min(b_.Sub(length, step), kDepthOfBlock)};
}

// Prefetching runs ahead by a fixed number of steps along K, a whole block if it can, and from
// this step on it is in the next band. That is where a block starts, so that none has to be in
// both.
Value PanelProduct::TurningPoint(Value blocks) {
  const DepthBlock last = DepthBlockAt(b_.Sub(blocks, 1));
  return b_.Select(b_.Equal(last.depth, kDepthOfBlock), last.first,
                   DepthBlockAt(b_.Max(b_.Sub(blocks, 2), 0)).first);
}

// Fusion proved that a column adds the same to the offset in every row, so row 0 shows how much.
// With no K at all there is still one block, which zeroes the sums and runs the epilogue.
void PanelProduct::Multiply(Value band, Value address, const Share& tiles) {
  Coordinates& at = body_.at;
  bands_.Enter(band);
  const Expr zero = body_.indexing.Constant(0);
  const Expr origin = LhsOffset(zero, zero, zero);
  TileArguments tile;
  tile.vectors = b_.CeilDiv(b_.Sub(bands_.end_column, bands_.first_column), b_.lanes());
  tile.lhs_step = at.Emit(LhsOffset(zero, zero, body_.indexing.Constant(1)) - origin);
  tile.panel_size = at.Emit(panel_size_);
  const Value blocks = b_.Mul(b_.Max(at.Emit(runs_), 1), at.Emit(blocks_per_run_));
  const Value turn = TurningPoint(blocks);
  b_.For(0, blocks, 1, [&](Value number) {
    const Coordinates::Scope scope(at);
    const DepthBlock block = DepthBlockAt(number);
    at.Bind(run_, block.run);
    tile.depth = block.depth;
    tile.lhs = b_.Address(
        lhs_base_, b_.F32(),
        b_.Add(at.Emit(LhsOffset(zero, run_, zero) - origin), b_.Mul(block.step, tile.lhs_step)));
    tile.panels = b_.Address(address, b_.F32(), b_.Mul(block.first, panel_width_));
    const Value ahead =
        b_.Select(b_.Less(block.first, turn), tile.panel_size, at.Emit(band_size()));
    tile.prefetch = b_.Address(tile.panels, b_.F32(), b_.Sub(ahead, b_.Mul(turn, panel_width_)));
    tile.accumulate = b_.Less(0, number);
    MultiplyDepthBlock(tile, tiles, b_.Equal(b_.Add(number, 1), blocks));
  });
}

// The tiles share out the prefetching.
void PanelProduct::MultiplyDepthBlock(TileArguments tile, const Share& tiles, Value is_last) {
  const Value ahead = tile.prefetch;
  tile.prefetch_pace =
      b_.CeilDiv(b_.Int(kStepsPerIteration * panel_width_ * 4), b_.Max(tiles.count, 1));
  const Value prefetched_by_tile =
      b_.Mul(b_.Apply(Binary::kDivU, tile.depth, kStepsPerIteration), tile.prefetch_pace);
  b_.For(0, tiles.count, 1, [&](Value number) {
    const Coordinates::Scope scope(body_.at);
    const Share share =
        EvenShare(b_, rows_.row_count, rows_.tile_count, b_.Add(tiles.first, number));
    tile.rows = share.count;
    tile.sums =
        HasOneDepthBlock() ? sums_ : b_.Address(sums_, b_.F32(), b_.Mul(share.first, kBandWidth));
    tile.prefetch = b_.Address(ahead, b_.IntType(8), b_.Mul(number, prefetched_by_tile));
    tile.row_offsets = b_.Address(row_offsets_, b_.I64(), share.first);
    const Share own_rows = {b_.Add(rows_.first_row, share.first), share.count};
    if (prefetches_ > 0) b_.If(is_last, [&] { bands_.PrefetchEpilogue(own_rows); });
    EmitRegisterTile(b_, body_.target, Form(), tile);
    b_.If(is_last, [&] { bands_.EmitEpilogue(own_rows, tile.sums); });
  });
}

}  // namespace pliant::codegen::cpu
