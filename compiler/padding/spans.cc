#include "compiler/padding/spans.h"

namespace pliant::padding {

using ir::MapKind;
using ir::ReduceKind;
using mlir::Value;
using shape::Expr;

Spans FindSpans(RowBuilder& b, const Proof& proof) {
  const Mask& mask = proof.mask;
  const Value is_token = b.MaskIs(mask, mask.token);
  const Value position = b.Positions(mask);
  const auto over_tokens = [&](ReduceKind kind, Value at_token, Value elsewhere) {
    return b.Reduce(kind, b.Map(MapKind::kSelect, {is_token, at_token, elsewhere}), 1);
  };
  const Value zero = b.Splat(0, position);
  const Value past_end = b.Splat(mask.length(), position);
  // A value that is neither token nor padding makes the length more than any run can be.
  const Value stray = b.Map(MapKind::kSelect, {b.MaskIs(mask, 1 - mask.token), zero, past_end});
  const Value length = over_tokens(ReduceKind::kSum, b.Splat(1, position), stray);
  const Value first = over_tokens(ReduceKind::kMin, position, past_end);
  const Value last = over_tokens(ReduceKind::kMax, position, zero);

  // With no token at all, the first is past the last.
  const Value end = b.Map(MapKind::kAdd, {first, length});
  Value is_covered = b.Map(MapKind::kEq, {end, b.Map(MapKind::kAdd, {last, b.Splat(1, last)})});
  const auto require_order = [&](Value low, Value high) {
    is_covered = b.Map(MapKind::kAnd, {is_covered, b.Map(MapKind::kLe, {low, high})});
  };
  require_order(first, last);
  for (Expr needed : proof.positions) {
    require_order(first, b.Splat(needed, first));
    require_order(b.Splat(needed, first), last);
  }
  const Expr all = mask.batch() * mask.length();
  const Value total = b.Reduce(
      ReduceKind::kSum, b.Map(MapKind::kSelect, {is_covered, length, b.Splat(all, length)}), 0);
  const Expr tokens = all.context().Fresh(shape::SymbolKind::kDim, "tokens");
  const Value count = b.Map(MapKind::kMin, {total, b.Splat(all, total)});
  ir::BindOp::create(b, b.location(), count, tokens, ir::ExprsAttr::get(b.getContext(), all));
  return {first, length, tokens};
}

}  // namespace pliant::padding
