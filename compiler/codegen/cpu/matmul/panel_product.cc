#include "compiler/codegen/cpu/matmul/panel_product.h"

#include "compiler/codegen/cpu/matmul/left_runs.h"
#include "compiler/codegen/cpu/matmul/matrix_tile.h"
#include "compiler/codegen/cpu/matmul/panel_writer.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

Expr BlockCount(Expr extent, int64_t most, const shape::ConstraintGraph& facts) {
  if (facts.RangeOf(extent).max <= most) return facts.context().Constant(1);
  return shape::Max(shape::CeilDiv(extent, most), 1);
}

// With up to so many tiles, each does better to decode the weights in its registers than to share
// a decoded copy. Matrix registers cannot.
int64_t MostTilesThatDecode(const Bands& bands) {
  if (!bands.form.Decodes() || bands.form.Flips() || !bands.matmul().getPacked()) return INT64_MAX;
  if (bands.form.UsesMatrices()) return 0;
  return bands.form.Dequantizes() ? 1 : 3;
}

}  // namespace

PanelProduct::PanelProduct(Body& body, Bands& bands, int prefetches, Value left_rows)
    : body_(body),
      b_(body.b),
      bands_(bands),
      rows_(bands.rows),
      form_(bands.form),
      prefetches_(bands.matmul().getPacked() ? prefetches : 0),
      in_place_(!left_rows && IsReadInPlace(bands.matmul(), form_, body.indexing)),
      left_row_(bands.matmul(), form_),
      block_depth_(kDepthOfBlock * form_.instruction->word_depth()),
      run_length_(in_place_ ? RunLength(bands.matmul(), body.indexing) : left_row_.depth),
      runs_(!in_place_ || run_length_ == bands.depth ? body.indexing.Constant(1)
                                                     : shape::FloorDiv(bands.depth, run_length_)),
      blocks_per_run_(BlockCount(run_length_, block_depth_, body.at.facts())),
      run_(body.indexing.NewVariable(runs_)),
      step_(body.indexing.NewVariable(run_length_)),
      panels_(body, bands),
      lhs_base_(left_rows) {
  const int64_t bytes = ir::ByteSize(form_.instruction->lhs);
  if (in_place_) {
    const ir::Element lhs = body.indexing.ThroughViews(bands.Lhs(run_ * run_length_ + step_));
    const Storage& storage = body.emitter.StorageOf(lhs.value);
    lhs_base_ = storage.base;
    lhs_offset_ = storage.OffsetOf(lhs, body.indexing) * bytes;
  } else {
    const Expr row = left_rows ? rows_.matrix * rows_.extents[1] + rows_.row : rows_.row;
    lhs_offset_ = row * left_row_.end + step_ * bytes;
  }
  if (!lhs_base_) {
    lhs_base_ = body.ReserveScratch(rows_.most_rows() * left_row_.end, ir::DType::kU8);
    writer_.emplace(body, bands.matmul(), form_);
  }
  const Expr tiles = HasOneDepthBlock() ? body.indexing.Constant(1) : bands.tiles.most();
  sums_ =
      body.ReserveScratch(tiles * (bands_.tiles.height * kBandWidth), ir::DTypeOf(bands.matmul()));
  row_offsets_ = body.ReserveScratch(rows_.most_rows(), ir::DType::kI64);
  if (form_.has_lhs_runs)
    sum_runs_ = body.ReserveScratch(bands.tiles.most() * SumRunBytes(), ir::DType::kU8);
  if (body.at.facts().RangeOf(bands.tiles.most()).max > MostTilesThatDecode(bands)) {
    decoded_ =
        body.ReserveScratch(body.indexing.Constant(kDepthOfBlock * kBandWidth), ir::DType::kI32);
  }
}

TileForm PanelProduct::Form() const {
  TileForm form = panels_.Form();
  const std::optional<Expr> step =
      step_.constant() ? std::nullopt : shape::StrideAlong(lhs_offset_, step_);
  form.unit_lhs_step = step_.constant() || form_.Granule() > 1 || (step && step->Is(4));
  form.prefetches = prefetches_;
  return form;
}

Expr PanelProduct::LhsOffset(Expr row, Expr run, Expr step) const {
  return ReplaceVariables(lhs_offset_, {{rows_.row, row}, {run_, run}, {step_, step}});
}

void PanelProduct::LocateRows(const Share& tiles) {
  const Expr zero = body_.indexing.Constant(0);
  const Share first = bands_.tiles.Computed(bands_.tiles.Own(tiles.first));
  const Share last = bands_.tiles.Own(b_.Sub(b_.Add(tiles.first, b_.Max(tiles.count, 1)), 1));
  body_.at.For(first.first, b_.Min(b_.Add(last.first, last.count), rows_.row_count), 1,
               [&](Value row) {
                 body_.at.Bind(rows_.row, b_.Add(rows_.first_row, row));
                 const Value offset = writer_ ? b_.Mul(row, body_.at.Emit(left_row_.end))
                                              : body_.at.Emit(LhsOffset(rows_.row, zero, zero));
                 b_.Store(offset, b_.Address(row_offsets_, b_.I64(), row));
                 if (!writer_) return;
                 ir::Index index = bands_.Lhs(zero).index;
                 index.pop_back();
                 writer_->Write(index, b_.Offset(lhs_base_, offset));
               });
  if (sum_runs_) MeasureSumRuns(tiles);
}

void PanelProduct::MeasureSumRuns(const Share& tiles) {
  b_.For(tiles.first, b_.Add(tiles.first, tiles.count), 1, [&](Value position) {
    body_.at.For(0, DepthBlockCount(), 1, [&](Value number) {
      TileArguments tile;
      PointAtLhs(DepthBlockAt(number), tile);
      PointAtRows(position, tile);
      MeasureLeftRuns(b_, form_, tile);
    });
  });
}

Value PanelProduct::DepthBlockCount() {
  return b_.Mul(b_.Max(body_.at.Emit(runs_), 1), body_.at.Emit(blocks_per_run_));
}

PanelProduct::DepthBlock PanelProduct::DepthBlockAt(Value number) {
  const Value length = b_.Min(body_.at.Emit(run_length_), body_.at.Emit(left_row_.depth));
  const Value per_run = body_.at.Emit(blocks_per_run_);
  const Value run = b_.Apply(Binary::kDivU, number, per_run);
  const Value step = b_.Min(b_.Mul(b_.Apply(Binary::kRemU, number, per_run), block_depth_), length);
  return {run, step, b_.Add(b_.Mul(run, length), step), b_.Min(b_.Sub(length, step), block_depth_)};
}

// Prefetching runs ahead by a fixed number of steps along K, a whole block if it can, and from
// this step on it is in the next band. That is where a block starts, so that none has to be in
// both.
Value PanelProduct::TurningPoint(Value blocks) {
  const DepthBlock last = DepthBlockAt(b_.Sub(blocks, 1));
  return b_.Select(b_.Equal(last.depth, block_depth_), last.first,
                   DepthBlockAt(b_.Max(b_.Sub(blocks, 2), 0)).first);
}

// Fusion proved that a column adds the same to the offset in every row, so row 0 shows how much.
void PanelProduct::PointAtLhs(const DepthBlock& block, TileArguments& tile) {
  Coordinates& at = body_.at;
  const Expr zero = body_.indexing.Constant(0);
  const Expr origin = LhsOffset(zero, zero, zero);
  at.Bind(run_, block.run);
  tile.lhs_step = at.Emit(LhsOffset(zero, zero, body_.indexing.Constant(1)) - origin);
  tile.lhs = b_.Offset(lhs_base_, b_.Add(at.Emit(LhsOffset(zero, run_, zero) - origin),
                                         b_.Mul(block.step, tile.lhs_step)));
  tile.depth = block.depth;
  if (sum_runs_)
    tile.lhs_runs = b_.Offset(sum_runs_, b_.Apply(Binary::kDivU, block.first, form_.Granule()));
  if (form_.lhs_block == 0) return;
  const Value notes =
      b_.Address(lhs_base_, b_.F32(), b_.Apply(Binary::kDivU, block.step, form_.lhs_block));
  tile.lhs_scales = b_.Offset(notes, at.Emit(left_row_.scales));
  tile.lhs_offsets = b_.Offset(notes, at.Emit(left_row_.offsets));
}

// `tile` points at a block of K already.
void PanelProduct::PointAtRows(Value position, TileArguments& tile) {
  const Share computed = bands_.tiles.Computed(bands_.tiles.Own(position));
  tile.rows = computed.count;
  tile.row_offsets = b_.Address(row_offsets_, b_.I64(), computed.first);
  if (sum_runs_)
    tile.lhs_runs = b_.Offset(tile.lhs_runs, b_.Mul(position, body_.at.Emit(SumRunBytes())));
}

// With no K at all there is still one block, which zeroes the sums and runs the epilogue.
void PanelProduct::Multiply(Value band, Value address, const Share& tiles) {
  Coordinates& at = body_.at;
  bands_.Enter(band);
  const PanelReader panels(b_, form_, panels_.width, panels_.At(address));
  TileArguments tile;
  tile.vectors = b_.CeilDiv(b_.Sub(bands_.end_column, bands_.first_column), b_.lanes());
  tile.prefetch_stride = at.Emit(panels_.panel_size);
  const Value blocks = DepthBlockCount();
  const Value turn = TurningPoint(blocks);
  at.For(0, blocks, 1, [&](Value number) {
    const DepthBlock block = DepthBlockAt(number);
    PointAtLhs(block, tile);
    tile.panels = panels.FromStep(block.first);
    const Value ahead =
        b_.Select(b_.Less(block.first, turn), tile.prefetch_stride, at.Emit(panels_.band_size()));
    tile.prefetch = b_.Offset(tile.panels.values, b_.Sub(ahead, panels.BytesFor(turn)));
    tile.accumulate = b_.Less(0, number);
    DecodeAndMultiply(tile, tiles, b_.Equal(b_.Add(number, 1), blocks));
  });
}

void PanelProduct::DecodeAndMultiply(const TileArguments& tile, const Share& tiles, Value is_last) {
  if (!decoded_) return MultiplyDepthBlock(tile, tiles, is_last, {}, {});
  Panels decoded = form_.Dequantizes() ? Panels() : tile.panels;
  decoded.values = decoded_;
  decoded.panel_size = b_.Int(kDepthOfBlock * ir::kPanelWidth * 4);
  const Value is_worthwhile = b_.Less(MostTilesThatDecode(bands_), tiles.count);
  b_.If(is_worthwhile,
        [&] { DecodePanels(b_, form_, tile.panels, tile.vectors, tile.depth, decoded); });
  MultiplyDepthBlock(tile, tiles, is_last, is_worthwhile, decoded);
}

// The tiles share out the prefetching. They read `decoded` where `is_decoded`, which may be null.
void PanelProduct::MultiplyDepthBlock(TileArguments tile, const Share& tiles, Value is_last,
                                      Value is_decoded, const Panels& decoded) {
  const PanelReader weights(b_, form_, panels_.width, tile.panels);
  const auto emit = [&](const TileForm& form, TileArguments given, Value number) {
    const int64_t depth = form_.UsesMatrices() ? form_.Granule() : form.IterationDepth();
    given.prefetch_pace = b_.CeilDiv(b_.Int(weights.BytesFor(depth)), b_.Max(tiles.count, 1));
    const Value own = b_.Mul(b_.Apply(Binary::kDivU, given.depth, depth), given.prefetch_pace);
    given.prefetch = b_.Offset(given.prefetch, b_.Mul(number, own));
    form_.UsesMatrices() ? EmitMatrixTile(b_, form, given)
                         : EmitRegisterTile(b_, body_.target, form, given);
  };
  body_.at.For(0, tiles.count, 1, [&](Value number) {
    const Value position = b_.Add(tiles.first, number);
    const Share own = bands_.tiles.Own(position);
    const Share computed = bands_.tiles.Computed(own);
    PointAtRows(position, tile);
    tile.sums = HasOneDepthBlock() ? sums_
                                   : b_.Address(sums_, b_.F32(),
                                                b_.Mul(position, bands_.tiles.height * kBandWidth));
    const Share own_rows = {b_.Add(rows_.first_row, own.first), own.count};
    if (prefetches_ > 0) b_.If(is_last, [&] { bands_.PrefetchEpilogue(own_rows); });
    if (is_decoded) {
      TileForm form = Form();
      form.product = form_.Decoded();
      form.is_decoded = true;
      TileArguments copy = tile;
      copy.panels = decoded;
      b_.If(is_decoded, [&] { emit(form, copy, number); });
      if (!form_.UsesMatrices()) b_.If(b_.Not(is_decoded), [&] { emit(Form(), tile, number); });
    } else {
      emit(Form(), tile, number);
    }
    const Value repeated = b_.Mul(b_.Sub(own.first, computed.first), kBandWidth);
    b_.If(is_last,
          [&] { bands_.EmitEpilogue(own_rows, b_.Address(tile.sums, b_.F32(), repeated)); });
  });
}

}  // namespace pliant::codegen::cpu
