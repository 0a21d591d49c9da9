#include "compiler/codegen/elements/emitter.h"

#include "compiler/codegen/elements/arithmetic.h"
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/elements/faults.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen {
namespace {

using shape::Expr;

// Terms that are summed among themselves before they join the total, which limits rounding error.
constexpr int64_t kTermsInBlock = 512;
constexpr int64_t kMostTermsWrittenOut = 9;

// `earlier` may be null.
Value Both(Builder& b, Value earlier, Value condition) {
  return earlier ? b.And(earlier, condition) : condition;
}

}  // namespace

Emitter::Emitter(Coordinates& at, ir::FusionOp fusion, ValueRange buffers, Value fault)
    : at_(at), b_(at.builder()), fault_sites_(FaultSites(fusion)), fault_(fault) {
  for (auto [operand, buffer] : llvm::zip(fusion.getBody()->getArguments(), buffers)) {
    sources_[operand] = {.base = buffer,
                         .panels = IsPacked(fusion.getInputs()[operand.getArgNumber()])};
    buffers_.emplace_back(operand, buffer);
  }
  for (auto [result, buffer] : llvm::zip(fusion.getBody()->getTerminator()->getOperands(),
                                         buffers.drop_front(fusion.getNumOperands()))) {
    destinations_[result].push_back({buffer});
    buffers_.emplace_back(result, buffer);
  }
}

void Emitter::Place(Value value, const Storage& storage) {
  sources_[value] = storage;
  destinations_[value].push_back(storage);
}

void Emitter::Store(const ir::Element& element, ValueRange run) {
  for (const Storage& storage : destinations_[element.value]) storage.Store(at_, element, run);
}

void Emitter::StoreScan(ir::ScanOp scan, const ir::Index& index, Expr step) {
  const Reducer reducer = {scan.getKind(), ir::DTypeOf(scan)};
  const Value identity = at_.has_lanes() ? b_.Splat(reducer.Identity(b_)) : reducer.Identity(b_);
  at_.Fold(step, 0, at_.Emit(scan.getType().dim(scan.getAxis())), 1, identity, [&](Value sum) {
    const Value next = reducer.Combine(b_, sum, Use({scan.getInput(), index}));
    Store({scan, index}, next);
    return next;
  });
}

void Emitter::Prefetch(Expr count, Value position) {
  for (auto [tensor, base] : buffers_) {
    if (!at_.facts().ProvesEqual(ir::TypeOf(tensor).elementCount(), count)) continue;
    b_.PrefetchToL2(b_.Address(base, MemoryType(b_, ir::DTypeOf(tensor)), position));
  }
}

Value Emitter::Use(const ir::Element& element) {
  if (const Value known = at_.Recall(element)) return known;
  const auto source = sources_.find(element.value);
  const Value value =
      source != sources_.end() ? source->second.Load(at_, element) : Compute(element);
  at_.Remember(element.value, element.index, value);
  return value;
}

Value Emitter::AlignedVector(const ir::Element& element) {
  ir::Element source = element;
  while (!sources_.contains(source.value)) {
    mlir::Operation* view = source.value.getDefiningOp();
    if (!ir::IsView(view)) return {};
    source = {view->getOperand(0),
              at_.indexing().OperandIndex(view->getOpOperand(0), source.index)};
  }
  const Storage& storage = StorageOf(source.value);
  if (storage.row_offset || storage.panels) return {};
  const Expr offset = at_.indexing().Flatten(source);
  const ir::DType dtype = ir::DTypeOf(source.value);
  if (!IsAlignedRun(offset, ir::ByteSize(dtype))) return {};
  const Expr count = ir::TypeOf(source.value).elementCount();
  return b_.Address(storage.base, MemoryType(b_, dtype),
                    at_.NarrowOffset(at_.EmitFirst(offset), count));
}

bool Emitter::IsAlignedRun(Expr offset, int64_t element_bytes) const {
  if (!at_.has_lanes() || at_.mask() || at_.addressing().buffer_alignment == 0) return false;
  const std::optional<Expr> stride = at_.LaneStride(offset);
  return stride && stride->Is(1) &&
         at_.VectorAlignment(offset, element_bytes) == b_.lanes() * element_bytes;
}

Value Emitter::UseOperand(mlir::OpOperand& operand, const ir::Index& index) {
  return Use({operand.get(), at_.indexing().OperandIndex(operand, index)});
}

Value Emitter::Compute(const ir::Element& element) {
  const ir::Index& index = element.index;
  mlir::Operation* op = element.value.getDefiningOp();
  if (op == nullptr) return Use(element);
  if (const Value known = at_.Recall(element)) return known;
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) return ComputeMap(map, index);
  if (auto nibbles = mlir::dyn_cast<ir::NibblesOp>(op)) return ComputeNibble(nibbles, index);
  if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) return ComputeGather(gather, index);
  if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op)) return ComputeReduce(reduce, index);
  if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op))
    return EmitConstant(b_, constant.getData());
  if (auto dim = mlir::dyn_cast<ir::DimOp>(op)) return at_.Emit(dim.getValue());
  if (auto iota = mlir::dyn_cast<ir::IotaOp>(op)) return at_.Emit(index[iota.getAxis()]);
  if (auto pad = mlir::dyn_cast<ir::PadOp>(op)) {
    const auto axes = llvm::to_vector(llvm::seq(pad.getType().rank()));
    return UseIfInBounds(pad.getInputMutable(), index, axes,
                         UseOperand(pad.getFillMutable(), index));
  }
  if (auto concat = mlir::dyn_cast<ir::ConcatOp>(op)) {
    const auto axis = static_cast<int64_t>(concat.getAxis());
    Value result = b_.Constant(0, RegisterType(b_, ir::DTypeOf(concat)));
    for (mlir::OpOperand& part : op->getOpOperands()) {
      result = UseIfInBounds(part, index, axis, result);
    }
    return result;
  }
  if (!ir::IsView(op) && !mlir::isa<ir::StageOp>(op)) {
    at_.Fail("a schedule used an element that it had not computed");
    return b_.Constant(0, RegisterType(b_, ir::DTypeOf(element.value)));
  }
  if (auto broadcast = mlir::dyn_cast<ir::BroadcastOp>(op)) WishNoBroadcast(broadcast, index);
  return UseOperand(op->getOpOperand(0), index);
}

void Emitter::WishNoBroadcast(ir::BroadcastOp broadcast, const ir::Index& index) {
  for (auto [coordinate, from, to] :
       llvm::zip(index, ir::DimsOf(broadcast.getInput()), ir::DimsOf(broadcast))) {
    if (!from.Is(1) && at_.Varies(coordinate) && !at_.facts().ProvesEqual(from, to) &&
        !at_.facts().Proves(shape::NotEqual(from, 1))) {
      at_.wishes().no_broadcast.push_back(shape::Equal(from, to));
    }
  }
}

Value Emitter::ComputeMap(ir::MapOp map, const ir::Index& index) {
  Values operands;
  for (Value input : map.getInputs()) operands.push_back(Use({input, index}));
  if (ir::MayFault(map)) ReportIf(b_.Equal(operands[1], 0), map, b_.Int(0), b_.Int(0));
  return EmitMap(b_, map, operands);
}

Value Emitter::ComputeNibble(ir::NibblesOp nibbles, const ir::Index& index) {
  const Expr flat = at_.indexing().Flatten({nibbles, index});
  const auto packed = sources_.find(ir::BehindReshapes(nibbles.getInput()));
  if (packed != sources_.end() && mlir::isa<mlir::BlockArgument>(packed->first) &&
      !packed->second.panels && IsAlignedRun(flat, 1)) {
    // One load has the elements of all the lanes.
    const mlir::Type word = b_.IntType(4 * b_.lanes());
    const Value first = b_.Apply(Binary::kShrU, at_.EmitFirst(flat), 1);
    const Value all = b_.Load(word, b_.Offset(packed->second.base, first));
    const Value own = b_.Apply(Binary::kShrU, all, b_.Mul(b_.LaneNumbers(word), 4));
    return FromMemory(b_, b_.Convert(own, b_.IntType(8)), ir::DTypeOf(nibbles));
  }
  const Value byte = UseOperand(nibbles.getInputMutable(), index);
  const Value position = at_.Emit(flat);
  const Value is_low = b_.Equal(b_.And(b_.Convert(position, b_.IntType(8)), 1), 0);
  return FromMemory(b_, b_.Select(is_low, byte, b_.Apply(Binary::kShrU, byte, 4)),
                    ir::DTypeOf(nibbles));
}

Value Emitter::ComputeGather(ir::GatherOp gather, const ir::Index& index) {
  Value all_valid = b_.Constant(1, b_.IntType(1));
  shape::Dims positions;
  for (auto [source, dim] : llvm::zip(gather.getSources(), ir::DimsOf(gather.getInput()))) {
    if (source >= 0) continue;
    const Value given = b_.Convert(Use({gather.getIndices()[positions.size()], index}), b_.I64());
    const Value size = at_.Emit(dim);
    const Value position =
        gather.getNonnegative() ? given : b_.Select(b_.Less(given, 0), b_.Add(given, size), given);
    const Value valid = b_.Test(Compare::kLtU, position, size);
    ReportIf(b_.Not(valid), gather, given, size);
    all_valid = b_.And(all_valid, valid);
    at_.Bind(positions.emplace_back(at_.indexing().NewVariable(dim)), position);
  }
  const ir::Index from = at_.indexing().GatheredIndex(gather, index, positions);
  return Where(
      all_valid, [&] { return Use({gather.getInput(), from}); },
      b_.Constant(0, RegisterType(b_, ir::DTypeOf(gather))));
}

// Each axis is a loop of its own, so that no position has to be divided to find a term. The taps of
// a small window are written out instead.
Value Emitter::ComputeReduce(ir::ReduceOp reduce, const ir::Index& index) {
  const Reducer reducer = {reduce.getKind(), ir::DTypeOf(reduce)};
  const Value identity = at_.has_lanes() ? b_.Splat(reducer.Identity(b_)) : reducer.Identity(b_);
  const shape::Dims dims = ir::ReducedDims(reduce);
  ir::Index position;
  const auto add_terms = [&](const auto& again, Value sum) -> Value {
    if (position.size() == dims.size()) {
      const Value term =
          Use({reduce.getInput(), at_.indexing().ReducedIndex(reduce, index, position, dims)});
      return reducer.Combine(b_, sum, term);
    }
    const Expr extent = dims[position.size()];
    const Expr terms = at_.indexing().Product(llvm::ArrayRef(dims).drop_front(position.size()));
    const auto add_at = [&](Expr coordinate, Value so_far) {
      position.push_back(coordinate);
      so_far = again(again, so_far);
      position.pop_back();
      return so_far;
    };
    if (terms.constant().value_or(INT64_MAX) <= kMostTermsWrittenOut &&
        extent.constant().value_or(INT64_MAX) <= kMostTermsWrittenOut) {
      for (int64_t i = 0; i < *extent.constant(); ++i)
        sum = add_at(at_.indexing().Constant(i), sum);
      return sum;
    }
    const Expr variable = at_.indexing().NewVariable(extent);
    const auto add_one = [&](Value so_far) { return add_at(variable, so_far); };
    const Value count = at_.Emit(extent);
    if (at_.facts().RangeOf(terms).max <= kTermsInBlock)
      return at_.Fold(variable, 0, count, 1, sum, add_one);
    const auto add_block = [&](Value first, ValueRange total) -> Values {
      const Value end = b_.Min(b_.Add(first, kTermsInBlock), count);
      return {reducer.Combine(b_, total[0], at_.Fold(variable, first, end, 1, identity, add_one))};
    };
    return b_.For(0, count, kTermsInBlock, sum, add_block)[0];
  };
  return add_terms(add_terms, identity);
}

bool Emitter::IsLoad(Value value) const {
  for (; !sources_.contains(value); value = value.getDefiningOp()->getOperand(0)) {
    if (!ir::IsView(value.getDefiningOp()) && !value.getDefiningOp<ir::GatherOp>()) return false;
  }
  return true;
}

Value Emitter::UseIfInBounds(mlir::OpOperand& operand, const ir::Index& index,
                             llvm::ArrayRef<int64_t> axes, Value otherwise) {
  const ir::Element element = {operand.get(), at_.indexing().OperandIndex(operand, index)};
  // The position and the size on each axis that is not proved to fit.
  llvm::SmallVector<std::pair<Expr, Expr>> bounds;
  for (int64_t axis : axes) {
    const Expr position = element.index[axis];
    const Expr size = ir::DimsOf(element.value)[axis];
    const Expr fits = shape::And(shape::LessEqual(0, position), shape::Less(position, size));
    if (fits.Is(0) || size.Is(0)) return otherwise;
    if (!fits.Is(1)) bounds.emplace_back(position, size);
  }
  const auto use = [&] { return Use(element); };
  const auto tested = [&] {
    Value inside;
    for (auto [position, size] : bounds)
      inside = Both(b_, inside, b_.Test(Compare::kLtU, at_.Emit(position), at_.Emit(size)));
    return inside ? Where(inside, use, otherwise) : use();
  };

  // Most vectors lie wholly inside or outside, which their first and last lanes show. Only a load
  // is worth emitting twice for that.
  const auto varies = [&](const auto& bound) { return at_.Varies(bound.first); };
  const auto stride = [&](const auto& bound) {
    const std::optional<Expr> step = at_.LaneStride(bound.first);
    return step ? step->constant().value_or(-1) : -1;
  };
  if (!at_.addressing().prefers_whole_vectors || llvm::none_of(bounds, varies) ||
      !IsLoad(element.value) ||
      llvm::any_of(bounds, [&](const auto& bound) { return stride(bound) < 0; }))
    return tested();
  Value some;
  Value all;
  for (const auto& bound : bounds) {
    const Value first = at_.EmitFirst(bound.first);
    const Value last = b_.Add(first, stride(bound) * (b_.lanes() - 1));
    const Value size = at_.Emit(bound.second);
    some = Both(b_, some, b_.And(b_.Less(-1, last), b_.Less(first, size)));
    all = Both(b_, all, b_.And(b_.Less(-1, first), b_.Less(last, size)));
  }
  const auto whole = [&] {
    const Coordinates::Scope scope(at_);
    return use();
  };
  return b_.If(all, whole, [&] { return Where(some, tested, otherwise); });
}

Value Emitter::AmongActive(Value condition) {
  return IsVector(condition) && at_.mask() ? b_.And(condition, at_.mask()) : condition;
}

Value Emitter::Where(Value condition, llvm::function_ref<Value()> then, Value otherwise) {
  condition = AmongActive(condition);
  const auto narrowed = [&] {
    const Coordinates::Scope scope(at_);
    if (!IsVector(condition)) return then();
    at_.SetMask(condition);
    return b_.Select(condition, then(), otherwise);
  };
  return b_.If(b_.AnyLane(condition), narrowed, [&] { return otherwise; });
}

void Emitter::ReportIf(Value bad, mlir::Operation* site, Value value, Value limit) {
  const int64_t number = llvm::find(fault_sites_, site) - fault_sites_.begin() + 1;
  ReportFault(b_, fault_, AmongActive(bad), number, value, limit);
}

}  // namespace pliant::codegen
