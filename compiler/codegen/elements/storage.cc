#include "compiler/codegen/elements/storage.h"

#include <limits>

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/elements/interleaving.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen {
namespace {

using shape::Expr;

// 32-bit offsets let one instruction gather twice as many lanes.
Value LaneAddresses(Coordinates& at, const Storage& storage, const ir::Element& element) {
  Builder& b = at.builder();
  Value offsets = b.Splat(at.Emit(storage.OffsetOf(element, at.indexing())));
  if (!storage.row_offset && !storage.panels) {
    const Expr fits = shape::LessEqual(ir::TypeOf(element.value).elementCount(),
                                       std::numeric_limits<int32_t>::max());
    if (at.facts().Proves(fits)) {
      offsets = b.Convert(offsets, b.IntType(32));
    } else {
      at.wishes().narrow_indices.push_back(fits);
    }
  }
  return b.Address(storage.base, MemoryType(b, ir::DTypeOf(element.value)), offsets);
}

// The address of lane 0's element.
Value FirstAddress(Coordinates& at, const Storage& storage, const ir::Element& element,
                   Expr offset) {
  Builder& b = at.builder();
  return b.Address(storage.base, MemoryType(b, ir::DTypeOf(element.value)),
                   at.NarrowOffset(at.EmitFirst(offset), ir::TypeOf(element.value).elementCount()));
}

// Whether only matmuls in a lower precision read `value`, which was narrowed for them.
bool IsNarrowedOperand(Value value) {
  while (mlir::isa_and_nonnull<ir::StageOp>(value.getDefiningOp()) ||
         ir::IsView(value.getDefiningOp())) {
    value = value.getDefiningOp()->getOperand(0);
  }
  auto cast = value.getDefiningOp<ir::MapOp>();
  return cast && cast.getRelaxed() && ir::DTypeOf(cast) == ir::DType::kBF16;
}

}  // namespace

Expr Storage::OffsetOf(const ir::Element& element, const ir::Indexing& indexing) const {
  if (panels) {
    const ir::DType dtype = ir::DTypeOf(element.value);
    const int64_t group = ir::RowsInGroup(dtype);
    const int64_t groups = ir::GroupCount(dtype, *ir::DimsOf(element.value)[0].constant());
    const Expr line = shape::FloorDiv(element.index[0], group);
    const Expr panel = shape::FloorDiv(element.index[1], ir::kPanelWidth);
    const Expr word = (panel * (groups - 1) + line) * ir::kPanelWidth + element.index[1];
    // The second half of a group of u4 shares its bytes with the first.
    const int64_t places = dtype == ir::DType::kU4 ? group / 2 : group;
    return word * places + shape::Mod(element.index[0], places);
  }
  if (!row_offset) return indexing.Flatten(element);
  return row_offset + indexing.Flatten(llvm::ArrayRef(element.index).drop_front(row_rank),
                                       ir::DimsOf(element.value).drop_front(row_rank));
}

Value Storage::Load(Coordinates& at, const ir::Element& element) const {
  Builder& b = at.builder();
  const ir::DType dtype = ir::DTypeOf(element.value);
  Value x = LoadBits(at, element);
  if (panels && dtype == ir::DType::kU4) {
    const Value shift = b.And(at.Emit(element.index[0]), ir::RowsInGroup(dtype) / 2);
    x = b.Apply(Binary::kShrU, x, b.Convert(shift, b.IntType(8)));
  }
  return FromMemory(b, x, dtype);
}

Value Storage::LoadBits(Coordinates& at, const ir::Element& element) const {
  Builder& b = at.builder();
  const ir::DType dtype = ir::DTypeOf(element.value);
  const mlir::Type type = MemoryType(b, dtype);
  const Expr offset = OffsetOf(element, at.indexing());
  const std::optional<Expr> stride = at.LaneStride(offset);
  const shape::Range range = stride ? at.facts().RangeOf(*stride) : shape::Range();
  if (range.min < 0 || range.max > 1) {
    if (at.addressing().prefers_whole_vectors && range.min == range.max && IsShortStride(range.min))
      return LoadStrided(b, type, FirstAddress(at, *this, element, offset), range.min, at.mask());
    const Value addresses = LaneAddresses(at, *this, element);
    return b.Load(b.VectorOf(type), addresses, at.mask());
  }
  const Value address = FirstAddress(at, *this, element, offset);
  const auto one = [&] { return b.Load(type, address); };
  const auto contiguous = [&] {
    return b.Load(b.VectorOf(type), address, at.mask(),
                  at.VectorAlignment(offset, ir::ByteSize(dtype)));
  };
  if (range.min == range.max) return range.max == 0 ? one() : contiguous();
  return b.If(b.Equal(at.EmitFirst(*stride), 0), one, contiguous);
}

void Storage::Store(Coordinates& at, const ir::Element& element, mlir::ValueRange run) const {
  Builder& b = at.builder();
  Values stored;
  for (Value value : run) {
    value = IsNarrowedOperand(element.value) ? NarrowOperand(b, value)
                                             : ToMemory(b, value, ir::DTypeOf(element.value));
    stored.push_back(at.has_lanes() ? b.Splat(value) : value);
  }
  const Expr offset = OffsetOf(element, at.indexing());
  if (run.size() > 1)
    return StoreInterleaved(b, stored, FirstAddress(at, *this, element, offset), at.mask());
  const Value value = stored.front();
  const std::optional<Expr> stride = at.LaneStride(offset);
  const bool scatters = at.has_lanes() && !(stride && stride->Is(1));
  if (scatters) return b.Store(value, LaneAddresses(at, *this, element), at.mask());
  b.Store(value, FirstAddress(at, *this, element, offset), at.mask(),
          at.VectorAlignment(offset, ir::ByteSize(ir::DTypeOf(element.value))));
}

}  // namespace pliant::codegen
