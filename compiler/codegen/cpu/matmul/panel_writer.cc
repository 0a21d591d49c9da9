#include "compiler/codegen/cpu/matmul/panel_writer.h"

#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/cpu/loops/transpose.h"
#include "compiler/codegen/cpu/matmul/left_rows.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

// The words of the group that starts at step `first`, with zeros past the last step.
Value GroupAt(Body& body, const Bands& bands, Expr k, Value first) {
  Builder& b = body.b;
  const ir::DType stored = bands.form.stored;
  const ir::Element element = bands.Rhs(k);
  const Value depth = body.at.Emit(bands.depth);
  const bool is_whole = body.at.facts().DivisorOf(bands.depth) % bands.form.Granule() == 0;
  Value words;
  for (int64_t row = 0; row < ir::RowsInGroup(stored); ++row) {
    const Coordinates::Scope scope(body.at);
    const Value step = b.Add(first, row);
    body.at.Bind(k, is_whole ? step : b.Min(step, b.Sub(depth, 1)));
    Value x = b.Splat(ToOperand(b, body.emitter.Use(element), ir::DTypeOf(element.value), stored));
    if (stored != ir::DType::kF32) {
      x = b.Apply(Binary::kShl, b.Convert(x, b.IntType(32), false), row * ir::BitWidth(stored));
    }
    if (!is_whole) x = b.Select(b.Less(step, depth), x, 0);
    words = words ? b.Or(words, x) : x;
  }
  return words;
}

}  // namespace

// Transposed tiles are written whole.
Expr PackedDepth(const Bands& bands, int lanes) {
  const int64_t tile = lanes * ir::RowsInGroup(bands.form.stored);
  return shape::CeilDiv(bands.depth, tile) * tile;
}

// Lanes past the last column are zero, because stale denormals would slow the FMAs.
void PackBand(Body& body, const Bands& bands, int64_t panel_width, const Panels& destination) {
  Builder& b = body.b;
  Coordinates& at = body.at;
  const ir::DType stored = bands.form.stored;
  const int64_t group = ir::RowsInGroup(stored);
  const Expr k = body.indexing.NewVariable(bands.depth);
  const ir::Element element = bands.Rhs(k);
  const PanelReader panels(b, bands.form, panel_width, destination);
  const auto address = [&](Value step, Value column) {
    return b.Offset(panels.FromColumn(b.Sub(column, bands.first_column)).values,
                    panels.BytesFor(step));
  };
  if (ReadsBetterAlong(element, k, bands.column, body.indexing)) {
    const TileElements words = {stored, group, [&] {
                                  return ToOperand(b, body.emitter.Use(element),
                                                   ir::DTypeOf(element.value), stored);
                                }};
    at.For(bands.first_column, bands.end_column, b.lanes(), [&](Value column) {
      at.For(0, at.Emit(bands.depth), b.lanes() * group, [&](Value step) {
        EmitTransposedTile(body, words, {k, bands.depth, step},
                           {bands.column, bands.columns, column}, address(step, column),
                           panel_width);
      });
    });
    return;
  }
  const int64_t granule = bands.form.Granule();
  at.For(0, at.Emit(shape::CeilDiv(bands.depth, granule) * granule), group, [&](Value step) {
    ForLanes(at, {bands.column, bands.columns}, bands.first_column, bands.end_column, [&] {
      const Value words = GroupAt(body, bands, k, step);
      b.Store(at.mask() ? b.Select(at.mask(), words, 0) : words,
              address(step, at.EmitFirst(bands.column)));
      return Values();
    });
  });
}

void DecodePanels(Builder& b, const ProductForm& form, const Panels& weights, Value vectors,
                  Value depth, const Panels& destination) {
  Values arguments = {
      vectors,           depth, destination.values, destination.panel_size, weights.values,
      weights.panel_size};
  if (weights.scales) arguments.append({weights.scales, weights.blocks, weights.first});
  if (weights.zero_points) arguments.push_back(weights.zero_points);
  b.CallPrivate("decode_" + form.Name(), arguments, [&](ValueRange p) {
    const auto given = [&](size_t i) { return i < p.size() ? p[i] : Value(); };
    const PanelReader all(b, form, ir::kPanelWidth,
                          {p[4], p[5], given(6), given(9), given(7), given(8)});
    const PanelReader decoded(b, form.Decoded(), ir::kPanelWidth, {p[2], p[3]});
    const int64_t steps = form.Dequantizes() ? kStepsWithOneScale : ir::RowsInGroup(form.stored);
    b.For(0, b.Mul(p[0], b.lanes()), b.lanes(), [&](Value column) {
      const PanelReader from(b, form, ir::kPanelWidth, all.FromColumn(column));
      const Value to = decoded.FromColumn(column).values;
      b.For(0, p[1], steps, [&](Value k) {
        const Scaling scaling = form.Dequantizes() ? from.ScalingAt(k, 0) : Scaling();
        int64_t written = 0;
        for (int64_t step = 0; step < steps; step += ir::RowsInGroup(form.stored)) {
          const Value position = b.Offset(from.FromStep(k).values, from.BytesFor(step));
          for (Value word : from.Words(position, 0, scaling)) {
            b.Store(word, b.Offset(b.Offset(to, decoded.BytesFor(k)), decoded.BytesFor(written)));
            written += form.instruction->word_depth();
          }
        }
      });
    });
  });
}

}  // namespace pliant::codegen::cpu
