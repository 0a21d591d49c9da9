#include "compiler/codegen/cpu/matmul/band_panels.h"

#include "compiler/codegen/cpu/matmul/panel_writer.h"
#include "fusion/reads.h"
#include "ir/panels.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

int64_t WidestBand(const Bands& bands, const Body& body) {
  return std::clamp<int64_t>(body.at.facts().RangeOf(bands.columns).max, 1, kBandWidth);
}

int64_t PanelWidth(const Bands& bands, const Body& body) {
  if (bands.matmul().getPacked() || bands.form.UsesMatrices()) return ir::kPanelWidth;
  return std::min<int64_t>(body.target.tile_columns(),
                           llvm::alignTo(WidestBand(bands, body), body.target.lanes));
}

Expr PanelSize(const Bands& bands, const Body& body, int64_t width) {
  const ir::DType stored = bands.form.stored;
  if (!bands.matmul().getPacked()) {
    return PackedDepth(bands, body.target.lanes) * (width * ir::ByteSize(stored));
  }
  return body.indexing.Constant(ir::PanelBytes(stored, *bands.depth.constant()));
}

}  // namespace

Expr ReplaceVariables(Expr expr, std::initializer_list<std::pair<Expr, Expr>> replacements) {
  shape::Substitution substitution;
  for (const auto& [variable, value] : replacements) {
    if (!variable.constant()) substitution[variable] = value;
  }
  return shape::Substitute(expr, substitution);
}

BandPanels::BandPanels(Body& body, Bands& bands)
    : width(PanelWidth(bands, body)),
      panel_size(PanelSize(bands, body, width)),
      body_(body),
      b_(body.b),
      bands_(bands) {}

Expr BandPanels::band_size() const {
  return panel_size * llvm::divideCeilSigned(WidestBand(bands_, body_), width);
}

Value BandPanels::WeightBand(Value band) const {
  return b_.Offset(body_.emitter.StorageOf(bands_.matmul().getRhs()).base,
                   b_.Mul(band, body_.at.Emit(band_size())));
}

Panels BandPanels::At(Value address) const {
  Panels panels = {address, body_.at.Emit(panel_size)};
  ir::MatmulOp matmul = bands_.matmul();
  if (bands_.form.run != 0) {
    const Value earlier = b_.Apply(Binary::kDivU, bands_.first_column, ir::kPanelWidth);
    panels.runs = b_.Offset(body_.emitter.StorageOf(matmul.runs()).base,
                            b_.Mul(earlier, body_.at.Emit(ir::DimsOf(matmul.runs())[1])));
  }
  if (!matmul.scales()) return panels;
  panels.blocks = body_.at.Emit(ir::DimsOf(matmul.scales())[1]);
  panels.first = b_.Int(0);
  const auto of_band = [&](Value parameter) {
    const Value earlier = b_.Mul(bands_.first_column, panels.blocks);
    return b_.Offset(body_.emitter.StorageOf(parameter).base,
                     b_.Mul(earlier, ir::ByteSize(ir::DTypeOf(parameter))));
  };
  panels.scales = of_band(matmul.scales());
  if (matmul.zeroPoints()) panels.zero_points = of_band(matmul.zeroPoints());
  return panels;
}

void BandPanels::Pack(Value band, Value destination) const {
  bands_.Enter(band);
  PackBand(body_, bands_, width, At(destination));
}

TileForm BandPanels::Form() const {
  TileForm form = {.product = bands_.form, .rows = bands_.tiles.Heights(), .panel_width = width};
  const shape::Range range = body_.at.facts().RangeOf(bands_.columns);
  const int64_t last = std::min(range.max, range.min + kBandWidth);
  for (int64_t columns = std::max<int64_t>(range.min, 1); columns <= last; ++columns) {
    form.vectors.insert((columns - 1) % kBandWidth / b_.lanes() + 1);
  }
  if (range.max >= kBandWidth) form.vectors.insert(kBandWidth / b_.lanes());
  form.weight_bits = ir::BitWidth(bands_.form.stored);
  return form;
}

KeptPanels::KeptPanels(Body& body, Bands& bands)
    : panels(body, bands),
      body_(body),
      bands_(bands),
      values_(body.ReserveScratch(bands.count() * panels.band_size(), ir::DType::kU8)),
      identity_(body.ReserveScratch(body.indexing.Constant(1), ir::DType::kI64)) {}

// It is the same for two matrices only if they have the same right operand.
Value KeptPanels::Identity() {
  const Expr k = body_.indexing.NewVariable(bands_.depth);
  const Expr offset = body_.indexing.Flatten(body_.indexing.ThroughViews(bands_.Rhs(k)));
  if (!fusion::IsSeparable(offset, bands_.rows.matrix, {k, bands_.column}))
    return body_.at.Emit(bands_.rows.matrix);
  const Expr zero = body_.indexing.Constant(0);
  return body_.at.Emit(ReplaceVariables(offset, {{k, zero}, {bands_.column, zero}}));
}

void KeptPanels::Refresh(Value is_first_item, llvm::function_ref<void()> also) {
  Builder& b = body_.b;
  const Value identity = Identity();
  const Value is_stale = b.Not(b.Equal(b.Load(b.I64(), identity_), identity));
  b.If(b.Or(is_first_item, is_stale), [&] {
    const Coordinates::Scope scope(body_.at);
    ForBands([&](Value band, Value address) { panels.Pack(band, address); });
    also();
  });
  b.Store(identity, identity_);
}

void KeptPanels::ForBands(Value first, Value end, Action action) {
  Builder& b = body_.b;
  const Coordinates::Scope outer(body_.at);
  const Value size = body_.at.Emit(panels.band_size());
  body_.at.For(first, end, 1,
               [&](Value band) { action(band, b.Offset(values_, b.Mul(band, size))); });
}

void KeptPanels::ForBands(Action action) {
  ForBands(body_.b.Int(0), body_.at.Emit(bands_.count()), action);
}

}  // namespace pliant::codegen::cpu
