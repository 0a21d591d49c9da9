#include "compiler/codegen/programs/forms.h"

#include "ir/data.h"

namespace pliant::codegen::programs {
namespace {

using ir::DType;
using ir::MapKind;

// Within these, no element of a block, and no difference of two, is near the end of an i64.
constexpr int64_t kMostBase = int64_t{1} << 60;
constexpr int64_t kMostStride = (int64_t{1} << 58) / pk::kMostElementsInBlock;
// A longer conjunction is described by its first terms.
constexpr size_t kMostTerms = 8;

bool IsIndex(Value value) {
  return ir::DTypeOf(value) == DType::kI32 || ir::DTypeOf(value) == DType::kI64;
}

bool IsUniform(const Affine& affine) { return affine.HasStride(0, 0) && affine.HasStride(1, 0); }

Affine Through(mlir::Operation* view, const Affine& operand) {
  Affine result = {.base = operand.base, .valid = operand.valid};
  for (auto [axis, stride] : llvm::zip_equal(SourceAxes(view), operand.strides)) {
    if (axis >= 0) result.strides[axis] = stride;
  }
  return result;
}

}  // namespace

std::array<int, 2> SourceAxes(mlir::Operation* view) {
  const pk::Extents from = pk::ExtentsOf(view->getOperand(0));
  auto transpose = mlir::dyn_cast<ir::TransposeOp>(view);
  const bool swaps =
      transpose ? !llvm::is_sorted(transpose.getPermutation())
                : mlir::isa<ir::ReshapeOp>(view) && from != pk::ExtentsOf(view->getResult(0));
  return {from[0] == 1 ? -1 : swaps ? 1 : 0, from[1] == 1 ? -1 : swaps ? 0 : 1};
}

const Affine* Forms::AffineOf(Value value) const {
  const auto found = affines_.find(value);
  return found == affines_.end() ? nullptr : &found->second;
}

const Mask* Forms::MaskOf(Value value) const {
  const auto found = masks_.find(value);
  return found == masks_.end() ? nullptr : &found->second;
}

void Forms::Add(Value value) {
  if (pk::IsScalar(value)) return AddScalar(value);
  mlir::Operation* op = value.getDefiningOp();
  std::optional<Affine> affine;
  std::optional<Mask> mask;
  if (auto iota = mlir::dyn_cast_or_null<ir::IotaOp>(op)) {
    const int64_t axis = iota.getAxis() + 2 - iota.getType().rank();
    affine.emplace().strides[axis] = pk::ExtentsOf(iota)[axis] == 1 ? 0 : 1;
  } else if (auto map = mlir::dyn_cast_or_null<ir::MapOp>(op)) {
    affine = AffineOfMap(map);
    mask = MaskOfMap(map);
  } else if (ir::IsView(op) && AffineOf(op->getOperand(0)) != nullptr) {
    affine = Through(op, *AffineOf(op->getOperand(0)));
  } else if (ir::IsView(op) && MaskOf(op->getOperand(0)) != nullptr) {
    for (Affine& term : mask.emplace(*MaskOf(op->getOperand(0))).terms) term = Through(op, term);
  }
  if (affine) affines_[value] = *affine;
  if (mask) masks_[value] = *mask;
  if (const Value padding = op != nullptr ? PaddingOf(op) : Value()) paddings_[value] = padding;
}

Value Forms::PaddingOf(mlir::Operation* op) const {
  const auto is_splat = [](Value block) { return pk::IsScalar(ir::BehindViews(block)); };
  if (auto load = mlir::dyn_cast<pk::LoadOp>(op))
    return is_splat(load.getOther()) ? load.getMask() : Value();
  if (!mlir::isa<ir::MapOp>(op)) return {};
  llvm::SetVector<Value> masks;
  for (const Value operand : op->getOperands()) {
    if (!is_splat(operand)) masks.insert(masks_.contains(operand) ? operand : PaddedBy(operand));
  }
  return masks.size() == 1 ? masks.front() : Value();
}

void Forms::AddScalar(Value value) {
  const ir::DataAttr known = ir::SplatOf(value);
  // A true bool becomes -1.
  const auto widened = [&] { return b_.Convert(scalars_.at(value), b_.I64()); };
  if (IsIndex(value)) {
    affines_[value] = {known ? Number(ir::IntegerAt(known, 0)) : widened()};
  } else if (ir::DTypeOf(value) == DType::kBool) {
    const bool is_true = known && ir::IntegerAt(known, 0) != 0;
    masks_[value] = is_true ? Mask() : Mask{{Affine{widened()}}};
  }
}

std::optional<Affine> Forms::AffineOfMap(ir::MapOp map) {
  const auto has_form = [&](Value operand) { return affines_.contains(operand); };
  if (!IsIndex(map) || !llvm::all_of(map.getInputs(), has_form)) return std::nullopt;
  const Affine a = affines_.at(map.getInputs().front());
  const Affine b = affines_.at(map.getInputs().back());
  switch (map.getKind()) {
    case MapKind::kCast:
      return ir::DTypeOf(map) == DType::kI64 ? Exact(map.getOperand(0)) : a;
    case MapKind::kNeg:
      return Times(a, -1);
    case MapKind::kAdd:
      return Plus(a, b);
    case MapKind::kSub:
      return Plus(a, Times(b, -1));
    case MapKind::kMul: {
      if (!IsUniform(a) && !IsUniform(b)) return std::nullopt;
      Affine product = IsUniform(a) ? Times(b, a.base) : Times(a, b.base);
      product.valid = Both(a.valid, b.valid);
      return product;
    }
    // `rows % m` is how a tile is kept inside a matrix. It changes only the tiles at the edge.
    case MapKind::kRem: {
      if (!IsUniform(b)) return std::nullopt;
      Affine same = Exact(map.getOperand(0));
      const Affine end = Exact(map.getOperand(1));
      const Sizes sizes = {pk::ExtentsOf(map)[0], pk::ExtentsOf(map)[1]};
      const Value is_below = b_.And(b_.Less(-1, Extreme(Binary::kMin, same, sizes)),
                                    b_.Less(Extreme(Binary::kMax, same, sizes), end.base));
      same.valid = Both(Both(same.valid, end.valid), is_below);
      return same;
    }
    default:
      return std::nullopt;
  }
}

std::optional<Mask> Forms::MaskOfMap(ir::MapOp map) {
  const Value a = map.getInputs().front();
  const Value b = map.getInputs().back();
  const MapKind kind = map.getKind();
  if ((kind == MapKind::kLt || kind == MapKind::kLe) && affines_.contains(a) &&
      affines_.contains(b)) {
    const Affine left = Exact(a);
    const Affine difference = Plus(left, Times(Exact(b), -1));
    return Mask{{Plus(difference, Affine{kind == MapKind::kLe ? -1 : 0})}};
  }
  if (kind != MapKind::kAnd || (!masks_.contains(a) && !masks_.contains(b))) return std::nullopt;
  Mask both;
  for (const Mask* side : {MaskOf(a), MaskOf(b)}) {
    const bool fits = side != nullptr && both.terms.size() + side->terms.size() <= kMostTerms;
    if (fits) both.terms.append(side->terms);
    both.is_whole &= fits && side->is_whole;
  }
  return both;
}

Affine Forms::Exact(Value value) {
  Affine affine = affines_.at(value);
  const auto require_within = [&](Number x, int64_t most) {
    if (!x.value && x.integer >= -most && x.integer < most) return;
    affine.valid = Both(affine.valid, b_.Test(Compare::kLtU, Plus(x, most), 2 * most));
  };
  require_within(affine.base, kMostBase);
  for (const Number& stride : affine.strides) require_within(stride, kMostStride);
  if (ir::DTypeOf(value) == DType::kI64) return affine;
  const Sizes sizes = {pk::ExtentsOf(value)[0], pk::ExtentsOf(value)[1]};
  for (const Binary end : {Binary::kMin, Binary::kMax})
    require_within(Extreme(end, affine, sizes), int64_t{1} << 31);
  return affine;
}

Number Forms::Plus(Number a, Number b) {
  if (!a.value && !b.value)
    return static_cast<int64_t>(static_cast<uint64_t>(a.integer) + b.integer);
  if (!b.value) std::swap(a, b);
  return !a.value && a.integer == 0 ? b : b_.Add(a, b);
}

Number Forms::Times(Number a, Number b) {
  if (!a.value && !b.value)
    return static_cast<int64_t>(static_cast<uint64_t>(a.integer) * b.integer);
  if (!b.value) std::swap(a, b);
  if (a.value || (a.integer != 0 && a.integer != 1)) return b_.Mul(a, b);
  return a.integer == 0 ? a : b;
}

Affine Forms::Plus(const Affine& a, const Affine& b) {
  return {Plus(a.base, b.base),
          {Plus(a.strides[0], b.strides[0]), Plus(a.strides[1], b.strides[1])},
          Both(a.valid, b.valid)};
}

Affine Forms::Times(const Affine& a, Number factor) {
  return {
      Times(a.base, factor), {Times(a.strides[0], factor), Times(a.strides[1], factor)}, a.valid};
}

Value Forms::Extreme(Binary which, const Affine& affine, const Sizes& sizes) {
  Number extreme = affine.base;
  for (auto [stride, size] : llvm::zip_equal(affine.strides, sizes))
    extreme = Plus(extreme, b_.Apply(which, Times(stride, Plus(size, -1)), 0));
  return extreme.value;
}

Value Forms::At(const Affine& affine, const std::array<Value, 2>& index) {
  Number element = affine.base;
  for (auto [stride, coordinate] : llvm::zip_equal(affine.strides, index)) {
    if (coordinate) element = Plus(element, Times(stride, coordinate));
  }
  return b_.Constant(element, b_.I64());
}

// The terms that depend on one axis, or on none, cut the block down to a corner of it.
Value Forms::ProvesInside(const pk::Access& access, Value length) {
  if (!affines_.contains(access.offsets())) return b_.Constant(0, b_.IntType(1));
  const pk::Extents extents = pk::ExtentsOf(access.offsets());
  Sizes sizes = {extents[0], extents[1]};
  for (const Affine& term : masks_.lookup(access.mask()).terms) {
    const int axis = term.HasStride(0, 0) ? 1 : 0;
    if (!term.HasStride(1 - axis, 0) || !(term.HasStride(axis, 0) || term.HasStride(axis, 1)))
      continue;
    const Value fewer = b_.Min(LanesOn({{term}}, axis, {}, extents[axis]), sizes[axis]);
    sizes[axis] = term.valid ? b_.Select(term.valid, fewer, sizes[axis]) : fewer;
  }
  const Affine offsets = Exact(access.offsets());
  const Value ends_inside = b_.And(b_.Less(-1, Extreme(Binary::kMin, offsets, sizes)),
                                   b_.Less(Extreme(Binary::kMax, offsets, sizes), length));
  return b_.Or(b_.Equal(Times(sizes[0], sizes[1]), 0), Both(offsets.valid, ends_inside));
}

Value Forms::LanesOn(const Mask& mask, int axis, Value row, int64_t columns) {
  Value count = b_.Int(columns);
  std::array<Value, 2> start;
  start[1 - axis] = row;
  for (const Affine& term : mask.terms) {
    const Value first = At(term, start);
    count = term.HasStride(axis, 0) ? b_.Select(b_.Less(first, 0), count, 0)
                                    : b_.Min(count, b_.Max(b_.Sub(0, first), 0));
  }
  return count;
}

Value Forms::AllOn(const Mask& mask, const pk::Extents& extents) {
  Value all;
  for (const Affine& term : mask.terms)
    all = Both(all, b_.Less(Extreme(Binary::kMax, term, {extents[0], extents[1]}), 0));
  return all;
}

}  // namespace pliant::codegen::programs
