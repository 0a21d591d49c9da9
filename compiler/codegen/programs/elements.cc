#include "compiler/codegen/programs/elements.h"

#include <memory>

#include "compiler/codegen/elements/element_types.h"
#include "mlir/IR/Matchers.h"

namespace pliant::codegen::programs {
namespace {

using mlir::Operation;

// Whether neighbours along `axis` may be neighbours in the array.
bool MayBeDense(const Affine* offsets, int axis) {
  return offsets != nullptr && axis >= 0 &&
         (offsets->strides[axis].value || offsets->HasStride(axis, 1));
}

// Where they are. Null means always.
Value IsDense(Frame& frame, const Affine& offsets, int axis) {
  const Value stride = offsets.strides[axis].value;
  return frame.forms.Both(offsets.valid, stride ? frame.b.Equal(stride, 1) : Value());
}

// What a loop computes at its own position, which decides its zones.
class Contents {
 public:
  Contents(Frame& frame, Value like)
      : frame_(frame), extents_(pk::ExtentsOf(like)), axis_(SweepsAlongRows(like) ? 1 : 0) {}

  int axis() const { return axis_; }
  int64_t rows() const { return extents_[1 - axis_]; }
  int64_t columns() const { return extents_[axis_]; }
  int64_t instructions() const { return instructions_; }
  bool has_zones() const { return !accesses_.empty() || !masks_.empty(); }
  // Those that are on in all of kInside, and off in all of kOutside.
  const llvm::SetVector<Value>& masks() const { return masks_; }

  bool touches_arrays() const { return !accesses_.empty(); }

  void AddUse(Value block) {
    if (AddMask(block, /*least_stride=*/1) || pk::IsScalar(block)) return;
    if (!frame_.plan.IsKept(block)) return AddOp(block.getDefiningOp());
    if (const Value mask = frame_.forms.PaddedBy(block)) paddings_.push_back(mask);
  }

  // A row is often shorter than its block. Costly work on the rest need be done only once.
  void AddPaddings() {
    constexpr int64_t kCostly = 8;
    if (instructions_ < kCostly || rows() > 1) return;
    for (const Value mask : paddings_) AddMask(mask, /*least_stride=*/1);
  }

  void AddOp(Operation* op) {
    if (ir::IsView(op) || !seen_.insert(op).second) return;
    if (auto primitive = mlir::dyn_cast<ir::Primitive>(op)) {
      instructions_ += primitive.InstructionCount();
      for (const Value operand : op->getOperands()) AddUse(operand);
      return;
    }
    const pk::Access& access = accesses_.emplace_back(op);
    if (!AddMask(access.mask(), /*least_stride=*/0)) AddUse(access.mask());
    AddUse(op->getOperand(3));
  }

  Sweep::Zones ZonesOf(Value row) const {
    Builder& b = frame_.b;
    Value least = b.Int(columns());
    Value most = b.Int(0);
    for (const Value mask : masks_) {
      const Value count = frame_.forms.LanesOn(*frame_.forms.MaskOf(mask), axis_, row, columns());
      least = b.Min(least, count);
      most = b.Max(most, count);
    }
    const Value holds = FormsHold();
    return {b.Select(holds, least, 0), masks_.empty() ? Value() : b.Select(holds, most, columns())};
  }

  Value IsAllInside() const {
    Value all = FormsHold();
    for (const Value mask : masks_)
      all = frame_.forms.Both(all, frame_.forms.AllOn(*frame_.forms.MaskOf(mask), extents_));
    return all;
  }

 private:
  // A condition that is the same all along a row saves nothing, unless it masks an access.
  bool AddMask(Value block, int64_t least_stride) {
    const Mask* mask = frame_.forms.MaskOf(block);
    const auto has = [&](int64_t stride) {
      return llvm::count_if(mask->terms,
                            [&](const Affine& t) { return t.HasStride(axis_, stride); });
    };
    if (mask == nullptr || !mask->is_whole || mask->terms.empty() ||
        has(0) + has(1) < mask->terms.size() || has(1) < least_stride) {
      return false;
    }
    masks_.insert(block);
    return true;
  }

  Value FormsHold() const {
    Value holds = frame_.IsSound();
    for (const pk::Access& access : accesses_) {
      const Affine* offsets = frame_.forms.AffineOf(access.offsets());
      if (MayBeDense(offsets, axis_))
        holds = frame_.forms.Both(holds, IsDense(frame_, *offsets, axis_));
    }
    for (const Value mask : masks_) {
      for (const Affine& term : frame_.forms.MaskOf(mask)->terms)
        holds = frame_.forms.Both(holds, term.valid);
    }
    return holds;
  }

  Frame& frame_;
  const pk::Extents extents_;
  const int axis_;
  llvm::DenseSet<Operation*> seen_;
  std::vector<pk::Access> accesses_;
  llvm::SetVector<Value> masks_;
  Values paddings_;  // Of the kept blocks that it reads
  int64_t instructions_ = 0;
};

}  // namespace

Value Elements::Use(Value block, const Position& at) {
  if (const Value known = known_.lookup(KeyOf(block, at))) return known;
  if (pk::IsScalar(block)) return frame_.registers.at(block);
  // Padding is the same for the whole loop, which LLVM can see only if it is not read from memory.
  const Value mask = zone_ == Zone::kOutside ? frame_.forms.PaddedBy(block) : Value();
  const Value lanes = mask ? known_.lookup(KeyOf(mask, at)) : Value();
  const bool is_padding =
      lanes && mlir::matchPattern(lanes, mlir::m_Zero()) && at.index == position_.index;
  const Value element = frame_.plan.IsKept(block) && !is_padding
                            ? Read(block, frame_.AddressOf(frame_.plan.PlaceOf(block)), at)
                            : Compute(block, at);
  return known_[KeyOf(block, at)] = element;
}

Value Elements::Read(Value like, Value address, const Position& at) {
  const ir::DType dtype = ir::DTypeOf(like);
  const mlir::Type type = MemoryType(b_, dtype);
  address = AddressIn(address, like, dtype, at);
  return FromMemory(b_, b_.Load(at.lane_axis < 0 ? type : b_.VectorOf(type), address), dtype);
}

Value Elements::Compute(Value block, const Position& at) {
  Operation* op = block.getDefiningOp();
  const ir::DType dtype = ir::DTypeOf(block);
  // A load under a view is kept, so this one is at the loop's own position.
  if (auto load = mlir::dyn_cast<pk::LoadOp>(op)) return Load(load);
  if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op))
    return EmitConstant(b_, constant.getData());
  if (auto iota = mlir::dyn_cast<ir::IotaOp>(op)) {
    const int64_t axis = iota.getAxis() + 2 - iota.getType().rank();
    const Value first = at.index[axis] ? at.index[axis] : b_.Int(0);
    return at.lane_axis == axis ? b_.Add(first, b_.LaneNumbers(b_.I64())) : first;
  }
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) {
    Values operands;
    for (const Value input : map.getInputs()) operands.push_back(Use(input, at));
    return RoundTo(b_, EmitMap(b_, map, operands), dtype);
  }
  Position source;
  for (auto [axis, along] : llvm::enumerate(SourceAxes(op))) {
    if (along < 0) continue;
    source.index[axis] = at.index[along];
    if (along == at.lane_axis) source.lane_axis = static_cast<int>(axis);
  }
  return Use(op->getOperand(0), source);
}

Value Elements::AddressIn(Value address, Value like, ir::DType dtype, const Position& at) {
  const int64_t columns = pk::ExtentsOf(like)[1];
  const mlir::Type type = MemoryType(b_, dtype);
  address = b_.Address(address, type, frame_.forms.At({.strides = {columns, 1}}, at.index));
  if (at.lane_axis != 0 || columns == 1) return address;
  return b_.Address(address, type, b_.Mul(b_.LaneNumbers(b_.IntType(32)), columns));
}

void Elements::Write(Value element, ir::DType dtype, Value like, Value address) {
  element = ToMemory(b_, element, dtype);
  b_.Store(position_.lane_axis < 0 ? element : b_.Splat(element),
           AddressIn(address, like, dtype, position_));
}

std::optional<Value> Elements::ActiveLanes(const pk::Access& access) {
  Value mask = Use(access.mask());
  if (mlir::matchPattern(mask, mlir::m_Zero())) return std::nullopt;
  if (mlir::matchPattern(mask, mlir::m_One())) mask = nullptr;
  if (zone_ == Zone::kMixed) mask = frame_.forms.Both(mask, frame_.IsSound());
  return mask && position_.lane_axis >= 0 ? b_.Splat(mask) : mask;
}

Values Elements::AtAddresses(const pk::Access& access, llvm::function_ref<Values(Value)> use) {
  const auto at = [&](Value offset) {
    return use(
        b_.Address(frame_.registers.at(access.array()), MemoryType(b_, access.dtype()), offset));
  };
  // It may stand in a branch, so it remembers nothing.
  const auto scattered = [&] {
    const Value offsets = Elements(*this).Use(access.offsets());
    return at(position_.lane_axis < 0 ? offsets : b_.Splat(offsets));
  };
  const Affine* offsets = frame_.forms.AffineOf(access.offsets());
  if (!MayBeDense(offsets, position_.lane_axis)) return scattered();
  const auto dense = [&] { return at(frame_.forms.At(*offsets, position_.index)); };
  const Value is_dense =
      zone_ == Zone::kMixed ? IsDense(frame_, *offsets, position_.lane_axis) : Value();
  return is_dense ? b_.Branch(is_dense, dense, scattered) : dense();
}

Value Elements::Load(pk::LoadOp load) {
  const pk::Access access(load);
  const Value other = Use(load.getOther());
  const std::optional<Value> mask = ActiveLanes(access);
  if (!mask) return other;
  const auto read = [&](mlir::Type type, Value lanes) {
    const auto from = [&](Value address) { return Values{b_.Load(type, address, lanes)}; };
    return FromMemory(b_, AtAddresses(access, from)[0], access.dtype());
  };
  const mlir::Type type = MemoryType(b_, access.dtype());
  if (position_.lane_axis >= 0) {
    const Value loaded = read(b_.VectorOf(type), *mask);
    return *mask ? b_.Select(*mask, loaded, other) : loaded;
  }
  const auto one = [&] { return read(type, {}); };
  return *mask ? b_.If(*mask, one, [&] { return other; }) : one();
}

void Elements::Store(pk::StoreOp store) {
  const pk::Access access(store);
  const std::optional<Value> mask = ActiveLanes(access);
  if (!mask) return;
  const Value bits = ToMemory(b_, Use(store.getValue()), access.dtype());
  const auto write = [&](Value x, Value lanes) {
    AtAddresses(access, [&](Value address) {
      b_.Store(x, address, lanes);
      return Values();
    });
  };
  if (position_.lane_axis >= 0) return write(b_.Splat(bits), *mask);
  const auto one = [&] { write(bits, {}); };
  *mask ? b_.If(*mask, one) : one();
}

Sweep SweepOver(Frame& frame, Value like, llvm::ArrayRef<Value> written, ValueRange roots,
                std::function<Value(Elements&)> action, pk::StoreOp store) {
  const auto contents = std::make_shared<Contents>(frame, like);
  for (const Value block : written) contents->AddOp(block.getDefiningOp());
  for (const Value block : roots) contents->AddUse(block);
  if (store) contents->AddOp(store);
  contents->AddPaddings();

  Sweep sweep = {contents->rows(), contents->columns(), contents->instructions()};
  sweep.emit = [=, &frame, action = std::move(action)](const Point& point) {
    Position position = {.lane_axis = point.has_lanes ? contents->axis() : -1};
    position.index[1 - contents->axis()] = point.row;
    position.index[contents->axis()] = point.column;
    Elements elements(frame, position, point.zone);
    for (const Value mask : contents->masks()) {
      if (point.zone == Zone::kMixed) break;
      elements.Remember(mask,
                        frame.b.Constant(point.zone == Zone::kInside ? 1 : 0, frame.b.IntType(1)));
    }
    for (const Value block : written) {
      const Value element = elements.Compute(block);
      elements.Write(element, ir::DTypeOf(block), block,
                     frame.AddressOf(frame.plan.PlaceOf(block)));
      elements.Remember(block, element);
    }
    return action(elements);
  };
  sweep.touches_arrays = contents->touches_arrays();
  if (!contents->has_zones()) return sweep;
  sweep.zones = [=](Value row) { return contents->ZonesOf(row); };
  sweep.is_all_inside = [=] { return contents->IsAllInside(); };
  sweep.has_work_outside = !store || !contents->masks().contains(store.getMask());
  return sweep;
}

}  // namespace pliant::codegen::programs
