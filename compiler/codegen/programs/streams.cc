#include "compiler/codegen/programs/streams.h"

#include "compiler/codegen/elements/element_types.h"

namespace pliant::codegen::programs {
namespace {

constexpr int64_t kLast = 0;
constexpr int64_t kNext = 1;

}  // namespace

Streams::Streams(Frame& frame, pk::KernelOp kernel) : frame_(frame) {
  Builder& b = frame.b;
  llvm::DenseSet<mlir::Operation*> differs;  // Between programs
  const auto is_own = [&](Value value) { return differs.contains(value.getDefiningOp()); };
  for (mlir::Operation& op : *kernel.getBody()) {
    if (mlir::isa<pk::ProgramIdOp>(op) || llvm::any_of(op.getOperands(), is_own))
      differs.insert(&op);
    if (!mlir::isa<pk::LoadOp, pk::StoreOp>(op)) continue;
    const Value offsets = pk::Access(&op).offsets();
    if (!is_own(offsets) || pk::IsScalar(offsets) || pk::ExtentsOf(offsets)[0] > 1) continue;
    slots_[&op] = b.StackArray(b.I64(), 2);
    for (const int64_t which : {kLast, kNext}) b.Store(b.Int(0), Slot(&op, which));
  }
}

Value Streams::Slot(mlir::Operation* access, int64_t which) const {
  return frame_.b.Address(slots_.lookup(access), frame_.b.I64(), which);
}

void Streams::Follow(const pk::Access& access) {
  const Affine* offsets = frame_.forms.AffineOf(access.offsets());
  if (offsets == nullptr || !slots_.contains(access.op)) return;
  Builder& b = frame_.b;
  const Value start = frame_.forms.At(*offsets, {});
  const Value step = b.Sub(start, b.Load(b.I64(), Slot(access.op, kLast)));
  b.Store(start, Slot(access.op, kLast));
  b.Store(b.Add(start, step), Slot(access.op, kNext));
}

Sweep Streams::FetchedDuring(mlir::Operation* op, Sweep sweep) {
  if (sweep.touches_arrays || sweep.rows > 1 || !mlir::isa<pk::KernelOp>(op->getParentOp()) ||
      std::exchange(are_fetched_, true)) {
    return sweep;
  }
  sweep.emit = [this, columns = sweep.columns, emit = sweep.emit](const Point& point) {
    Builder& b = frame_.b;
    for (mlir::Operation* stream : llvm::make_first_range(slots_)) {
      const pk::Access access(stream);
      if (!point.has_lanes || point.zone == Zone::kOutside ||
          pk::CountOf(access.offsets()) != columns)
        continue;
      const Value offset = b.Add(b.Load(b.I64(), Slot(access.op, kNext)), point.column);
      b.PrefetchToL2(
          b.Address(frame_.registers.at(access.array()), MemoryType(b, access.dtype()), offset));
    }
    return emit(point);
  };
  return sweep;
}

}  // namespace pliant::codegen::programs
