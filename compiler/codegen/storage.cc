#include "compiler/codegen/storage.h"

#include <limits>

#include "compiler/codegen/element_types.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen {
namespace {

using mlir::Value;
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

}  // namespace

Expr Storage::OffsetOf(const ir::Element& element, const ir::Indexing& indexing) const {
  if (panels) {
    const Expr panel = shape::FloorDiv(element.index[1], ir::kPanelWidth);
    return (panel * (ir::DimsOf(element.value)[0] - 1) + element.index[0]) * ir::kPanelWidth +
           element.index[1];
  }
  if (!row_offset) return indexing.Flatten(element);
  return row_offset + indexing.Flatten(llvm::ArrayRef(element.index).drop_front(row_rank),
                                       ir::DimsOf(element.value).drop_front(row_rank));
}

Value Storage::Load(Coordinates& at, const ir::Element& element) const {
  Builder& b = at.builder();
  const ir::DType dtype = ir::DTypeOf(element.value);
  const mlir::Type type = MemoryType(b, dtype);
  const Expr offset = OffsetOf(element, at.indexing());
  const std::optional<Expr> stride = at.LaneStride(offset);
  const shape::Range range = stride ? at.facts().RangeOf(*stride) : shape::Range();
  if (range.min < 0 || range.max > 1) {
    const Value addresses = LaneAddresses(at, *this, element);
    return FromMemory(b, b.Load(b.VectorOf(type), addresses, at.mask()), dtype);
  }
  const Value address = FirstAddress(at, *this, element, offset);
  const auto one = [&] { return b.Load(type, address); };
  const auto contiguous = [&] {
    return b.Load(b.VectorOf(type), address, at.mask(),
                  at.VectorAlignment(offset, ir::ByteSize(dtype)));
  };
  if (range.min == range.max) return FromMemory(b, range.max == 0 ? one() : contiguous(), dtype);
  return FromMemory(b, b.If(b.Equal(at.EmitFirst(*stride), 0), one, contiguous), dtype);
}

void Storage::Store(Coordinates& at, const ir::Element& element, Value value) const {
  Builder& b = at.builder();
  value = ToMemory(b, value, ir::DTypeOf(element.value));
  if (at.has_lanes()) value = b.Splat(value);
  const Expr offset = OffsetOf(element, at.indexing());
  const std::optional<Expr> stride = at.LaneStride(offset);
  const bool scatters = at.has_lanes() && !(stride && stride->Is(1));
  if (scatters) return b.Store(value, LaneAddresses(at, *this, element), at.mask());
  b.Store(value, FirstAddress(at, *this, element, offset), at.mask(),
          at.VectorAlignment(offset, ir::ByteSize(ir::DTypeOf(element.value))));
}

}  // namespace pliant::codegen
