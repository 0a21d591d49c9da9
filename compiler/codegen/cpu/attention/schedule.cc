
#include "compiler/codegen/cpu/attention/hidden_keys.h"
#include "compiler/codegen/cpu/attention/online_softmax.h"
#include "compiler/codegen/cpu/matmul/panel_product.h"
#include "compiler/codegen/cpu/schedules.h"
#include "compiler/codegen/elements/element_types.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

constexpr int64_t kBandsInChunk = kDepthOfBlock / kBandWidth;
// One cache line more than a chunk keeps a tile's rows in different sets of the cache.
constexpr int64_t kRowStride = kDepthOfBlock + 16;

class AttentionBlocks {
 public:
  AttentionBlocks(Body& body, const Attention& attention, const shape::Dims& rows)
      : body_(body),
        b_(body.b),
        rows_(body, rows, kStitchedRowsInBlock),
        keys_(body, {attention.first, {attention.scores}}, rows_),
        values_(body, attention.second, rows_),
        product_(body, keys_, /*prefetches=*/0),
        kept_keys_(body, keys_),
        kept_values_(body, values_),
        hidden_(body, attention, keys_, values_),
        softmax_(body, attention.zeroed),
        weight_dtype_(values_.form.instruction->lhs),
        block_start_(body.indexing.NewVariable(rows[1])),
        first_key_(body.indexing.NewVariable(keys_.columns)),
        scores_(PerRow(kRowStride, ir::DType::kF32)),
        weights_(weight_dtype_ == ir::DType::kF32 ? scores_ : PerRow(kRowStride, weight_dtype_)),
        offsets_(PerRow(1, ir::DType::kI64)),
        seen_(PerRow(2, ir::DType::kF32)),
        sums_(body.ReserveScratch(values_.count() * rows_.most_rows() * kBandWidth,
                                  ir::DType::kF32)) {
    body.emitter.Place(attention.scores,
                       {.base = scores_,
                        .row_offset = (rows_.row - block_start_) * kRowStride - first_key_,
                        .row_rank = ir::TypeOf(attention.scores).rank() - 1});
  }

  Work Emit(const VersionBuilder& version) {
    b_.For(0, body_.at.Emit(rows_.most_rows()), 1, [&](Value row) {
      b_.Store(b_.Mul(row, kRowStride * ir::ByteSize(weight_dtype_)),
               b_.Address(offsets_, b_.I64(), row));
    });
    b_.For(body_.begin, body_.end, 1, [&](Value item) { EmitBlock(item); });
    const Expr most = rows_.most_rows();
    return {rows_.count(), version.CyclesFor(keys_.columns) * most +
                               keys_.count() * keys_.Cycles(most) +
                               values_.count() * values_.Cycles(most)};
  }

 private:
  Value PerRow(int64_t count, ir::DType dtype) {
    return body_.ReserveScratch(rows_.most_rows() * count, dtype);
  }
  Value SumsOf(Value band, Value row) {
    const Value line = b_.Add(b_.Mul(band, body_.at.Emit(rows_.most_rows())), row);
    return b_.Address(sums_, b_.F32(), b_.Mul(line, kBandWidth));
  }
  Value SeenOf(Value row, int field) {
    return b_.Address(seen_, b_.F32(), b_.Add(b_.Mul(row, 2), field));
  }

  void EmitBlock(Value item) {
    const Coordinates::Scope scope(body_.at);
    rows_.Enter(item);
    body_.at.Bind(block_start_, rows_.first_row);
    const Value is_first_item = b_.Equal(item, body_.begin);
    kept_keys_.Refresh(is_first_item, [&] { hidden_.MeasureKeys(); });
    kept_values_.Refresh(is_first_item, [&] { hidden_.MeasureValues(); });
    product_.LocateRows({b_.Int(0), keys_.tiles.Count()});
    const VisibleBands visible = hidden_.Find();
    const Value all = body_.at.Emit(keys_.count());
    // A row in which every key has a low score sends the block round again, with all of them.
    b_.While(b_.Int(0), b_.Int(2), [&](Value attempt) {
      const Coordinates::Scope inner(body_.at);
      const Value is_first = b_.Equal(attempt, 0);
      EmitChunks(b_.Select(is_first, visible.first, 0), b_.Select(is_first, visible.end, all));
      return b_.For(0, rows_.row_count, 1, b_.Int(2), [&](Value row, ValueRange next) {
        const Value stands = hidden_.AreWeightless(visible, b_.Load(b_.F32(), SeenOf(row, 0)));
        return Values{b_.Select(stands, next[0], b_.Add(attempt, 1))};
      })[0];
    });
    kept_values_.ForBands([&](Value band, Value /*address*/) {
      values_.Enter(band);
      values_.EmitEpilogue({rows_.first_row, rows_.row_count}, SumsOf(band, b_.Int(0)));
    });
  }

  // With no keys at all there is still one chunk, which zeroes the sums.
  void EmitChunks(Value first_band, Value end_band) {
    body_.at.For(first_band, b_.Max(end_band, 1), kBandsInChunk, [&](Value band) {
      const Value stop = b_.Min(b_.Add(band, kBandsInChunk), end_band);
      const Value first = b_.Mul(band, kBandWidth);
      const Value end = b_.Min(b_.Mul(stop, kBandWidth), body_.at.Emit(keys_.columns));
      const Value follows = b_.Less(first_band, band);
      body_.at.Bind(first_key_, first);
      kept_keys_.ForBands(band, stop, [&](Value number, Value address) {
        product_.Multiply(number, address, {b_.Int(0), keys_.tiles.Count()});
      });
      b_.For(0, rows_.row_count, 1,
             [&](Value row) { WeighRow(row, first, end, follows, b_.Equal(stop, end_band)); });
      kept_values_.ForBands(
          [&](Value number, Value address) { AddValues(number, address, first, end, follows); });
    });
  }

  void WeighRow(Value row, Value first, Value end, Value follows, Value is_last) {
    const Coordinates::Scope scope(body_.at);
    const Seen nothing = softmax_.Nothing();
    Seen seen = {b_.Select(follows, b_.Load(b_.F32(), SeenOf(row, 0)), nothing.maximum),
                 b_.Select(follows, b_.Load(b_.F32(), SeenOf(row, 1)), nothing.total)};
    const Value start = b_.Mul(row, kRowStride);
    const Chunk chunk = {{keys_.column, keys_.columns, {}, CopiesFor({}, Traffic::kInCache)},
                         first,
                         end,
                         b_.Address(scores_, b_.F32(), start),
                         b_.Address(weights_, MemoryType(b_, weight_dtype_), start),
                         weight_dtype_};
    const Value factor = softmax_.Add(chunk, is_last, seen);
    b_.Store(seen.maximum, SeenOf(row, 0));
    b_.Store(seen.total, SeenOf(row, 1));
    body_.at.For(
        0, b_.Select(follows, body_.at.Emit(values_.columns), 0), b_.lanes(), [&](Value column) {
          const Value place = b_.Address(SumsOf(b_.Apply(Binary::kDivU, column, kBandWidth), row),
                                         b_.F32(), b_.And(column, kBandWidth - 1));
          b_.Store(b_.Mul(b_.Load(b_.VectorOf(b_.F32()), place), factor), place);
        });
  }

  void AddValues(Value band, Value address, Value first, Value end, Value follows) {
    const BandPanels& panels = kept_values_.panels;
    const int64_t granule = values_.form.Granule();
    values_.Enter(band);
    TileForm form = panels.Form();
    form.unit_lhs_step = true;
    TileArguments tile = {
        .vectors = b_.CeilDiv(b_.Sub(values_.end_column, values_.first_column), b_.lanes()),
        .depth = b_.Mul(b_.CeilDiv(b_.Sub(end, first), granule), granule),
        .lhs = weights_,
        .lhs_step = b_.Int(4),
        .panels = PanelReader(b_, values_.form, panels.width, panels.At(address)).FromStep(first),
        .accumulate = follows,
        .prefetch = address,
        .prefetch_stride = b_.Int(0),
        .prefetch_pace = b_.Int(0)};
    body_.at.For(0, values_.tiles.Count(), 1, [&](Value position) {
      const Share own = values_.tiles.Own(position);
      tile.rows = own.count;
      tile.row_offsets = b_.Address(offsets_, b_.I64(), own.first);
      tile.sums = SumsOf(band, own.first);
      EmitRegisterTile(b_, body_.target, form, tile);
    });
  }

  Body& body_;
  Builder& b_;
  RowBlocks rows_;
  Bands keys_, values_;
  PanelProduct product_;
  KeptPanels kept_keys_, kept_values_;
  HiddenKeys hidden_;
  const OnlineSoftmax softmax_;
  const ir::DType weight_dtype_;
  const Expr block_start_, first_key_;  // Variables, for the first row and key in `scores_`
  const Value scores_, weights_, offsets_, seen_;
  const Value sums_;  // [bands of values][rows][kBandWidth]
};

}  // namespace

bool HasOnlineSoftmax(const Attention& attention, const Target& target) {
  const auto suits = [&](ir::MatmulOp matmul) {
    return ir::DTypeOf(matmul) == ir::DType::kF32 && !ChooseForm(matmul, target).UsesMatrices();
  };
  return ir::DTypeOf(attention.scores) == ir::DType::kF32 && suits(attention.first) &&
         suits(attention.second.matmul);
}

void AddAttentionBlocks(VersionBuilder& version, const Attention& attention,
                        const shape::Dims& rows) {
  version.AddLaunch(
      [&](Body& body) { return AttentionBlocks(body, attention, rows).Emit(version); });
}

}  // namespace pliant::codegen::cpu
