#include "compiler/padding/spans.h"

namespace pliant::padding {

using ir::MapKind;
using ir::ReduceKind;
using mlir::Value;
using shape::Expr;

namespace {

// i64 [1, 1]: how many of the elements that `gather` reads are padding.
Value CountPickedPadding(RowBuilder& b, ir::GatherOp gather, const Proof& proof) {
  const Value input = gather.getInput();
  const Value marks =
      b.IsPadding(ir::DimsOf(input), proof.StepWithPositions(input)->result, proof.mask);
  // A bad index now fails the call here, so this has the gather's location.
  const Value picked =
      ir::GatherOp::create(b, gather.getLoc(), ir::TypeOf(marks).withDims(ir::DimsOf(gather)),
                           marks, gather.getIndices(), gather.getSources());
  const Value row = b.Reshape(picked, {b.Number(1), gather.getType().elementCount()});
  const Value one = b.Splat(b.Number(1), row);
  return b.Reduce(ReduceKind::kSum, b.Map(MapKind::kSelect, {row, one, b.Splat(0, one)}), 1);
}

}  // namespace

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
  for (const ir::GatherOp gather : proof.Picks()) {
    require_order(b.Broadcast(CountPickedPadding(b, gather, proof), ir::DimsOf(first)),
                  b.Splat(0, first));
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
