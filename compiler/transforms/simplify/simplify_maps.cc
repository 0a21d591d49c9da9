// Identities of pl.map, and the sinking of broadcasts below it.
#include <cmath>
#include <optional>

#include "compiler/transforms/rewrite.h"
#include "ir/data.h"
#include "ir/map_kinds.h"

namespace pliant::transforms {
namespace {

using mlir::OpBuilder;

// How far a range is traced. A limit keeps the pass linear.
constexpr int kMostViews = 8;

// Tells the two float zeros apart.
bool IsSplat(Value value, double number) {
  const ir::DataAttr data = ir::SplatOf(value);
  if (!data) return false;
  if (!ir::IsFloat(data.getDtype())) return ir::IntegerAt(data, 0) == number;
  const double element = ir::FloatAt(data, 0);
  return element == number && std::signbit(element) == std::signbit(number);
}

bool HasAllBitsSet(Value value) {
  const ir::DataAttr data = ir::SplatOf(value);
  if (!data) return false;
  if (data.getDtype() == DType::kBool) return ir::IntegerAt(data, 0) != 0;
  return data.getBytes().view().find_first_not_of('\xff') == llvm::StringRef::npos;
}

Value InputOf(Value value, MapKind kind) {
  ir::MapOp map = ir::MapOfKind(value, kind);
  return map ? map.getInputs().front() : Value();
}

// The bits of magnitude that a type holds without rounding.
int64_t Precision(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return 1;
    case DType::kBF16:
      return 8;
    case DType::kF16:
      return 11;
    case DType::kF32:
      return 24;
    case DType::kF64:
      return 53;
    default:
      return ir::BitWidth(dtype) - (ir::IsSignedInteger(dtype) ? 1 : 0);
  }
}

bool IsLossless(DType from, DType to) {
  if (from == to) return true;
  if (ir::IsFloat(from)) return ir::IsFloat(to) && ir::ByteSize(to) > ir::ByteSize(from);
  if (ir::IsSignedInteger(from) && ir::IsUnsignedInteger(to)) return false;
  return Precision(to) >= Precision(from);
}

Value SimplifyCast(ir::MapOp cast, OpBuilder& builder) {
  const Value input = cast.getInputs().front();
  if (input.getType() == cast.getType()) return input;
  // No integer tells the two zeros apart.
  const Value addend = InputOf(input, MapKind::kAdd);
  if (addend && ir::IsInteger(ir::DTypeOf(cast)) &&
      IsSplat(input.getDefiningOp()->getOperand(1), 0)) {
    return ir::MapOp::create(builder, cast.getLoc(), cast.getType(), MapKind::kCast, addend);
  }
  const Value source = InputOf(input, MapKind::kCast);
  if (!source) return {};
  const DType first = ir::DTypeOf(source);
  const DType middle = ir::DTypeOf(input);
  const DType last = ir::DTypeOf(cast);
  if (!IsLossless(first, middle)) return {};
  // An integer that is out of range wraps, but saturates if it comes by way of a float.
  if (!ir::IsFloat(first) && ir::IsFloat(middle) && ir::IsInteger(last) &&
      !IsLossless(first, last)) {
    return {};
  }
  return ir::MapOp::create(builder, cast.getLoc(), cast.getType(), MapKind::kCast, source);
}

// `kind(x, other)`, where that is one of the two.
Value ApplyIdentity(MapKind kind, Value x, Value other) {
  switch (kind) {
    case MapKind::kAdd:  // Adding +0 would turn -0 into +0.
      return IsSplat(other, -0.0) ? x : Value();
    case MapKind::kSub:
    case MapKind::kXor:
      return IsSplat(other, 0) ? x : Value();
    case MapKind::kMul:
    case MapKind::kDiv:
    case MapKind::kPow:
      return IsSplat(other, 1) ? x : Value();
    case MapKind::kMin:
    case MapKind::kMax:
      return x == other ? x : Value();
    case MapKind::kAnd:
      return x == other || HasAllBitsSet(other) ? x : IsSplat(other, 0) ? other : Value();
    case MapKind::kOr:
      return x == other || IsSplat(other, 0) ? x : HasAllBitsSet(other) ? other : Value();
    default:
      return {};
  }
}

Value SimplifyBinary(ir::MapOp map, OpBuilder& builder) {
  const MapKind kind = map.getKind();
  const Value a = map.getInputs()[0];
  const Value b = map.getInputs()[1];
  if (const Value operand = ApplyIdentity(kind, a, b)) return operand;
  if (kind == MapKind::kPow && IsSplat(b, 2)) {
    return ir::MapOp::create(builder, map.getLoc(), MapKind::kMul, mlir::ValueRange{a, a});
  }
  const bool commutes = ir::PropertiesOf(kind).Has(ir::MapProperties::kCommutes);
  return commutes ? ApplyIdentity(kind, b, a) : Value();
}

Value SimplifySelect(mlir::ValueRange inputs) {
  if (inputs[1] == inputs[2] || HasAllBitsSet(inputs[0])) return inputs[1];
  return IsSplat(inputs[0], 0) ? inputs[2] : Value();
}

// Bounds on the elements of an i64 tensor.
shape::Range RangeOf(Value value, const shape::ConstraintGraph& facts) {
  if (const ir::DataAttr data = ir::SplatOf(value)) {
    return {ir::IntegerAt(data, 0), ir::IntegerAt(data, 0)};
  }
  Operation* op = value.getDefiningOp();
  for (int views = 0; views < kMostViews && ir::IsView(op); ++views)
    op = op->getOperand(0).getDefiningOp();
  auto iota = mlir::dyn_cast_or_null<ir::IotaOp>(op);
  if (!iota) return {};
  return {0, std::max<int64_t>(facts.RangeOf(iota.getType().dim(iota.getAxis())).max, 1) - 1};
}

std::optional<bool> Decide(MapKind kind, shape::Range a, shape::Range b) {
  if (a.max < b.min) return kind != MapKind::kEq;
  if (a.min > b.max) return false;
  if (kind == MapKind::kLe && a.max == b.min) return true;
  if (kind == MapKind::kLt && a.min == b.max) return false;
  return std::nullopt;
}

Value SimplifyComparison(ir::MapOp map, const shape::ConstraintGraph& facts, OpBuilder& builder) {
  if (ir::DTypeOf(map.getInputs()[0]) != DType::kI64) return {};
  const std::optional<bool> answer =
      Decide(map.getKind(), RangeOf(map.getInputs()[0], facts), RangeOf(map.getInputs()[1], facts));
  if (!answer) return {};
  const ir::DataAttr element = ir::IntegerData(map.getContext(), DType::kBool, {*answer});
  return BuildSplat(builder, map.getLoc(), element, ir::DimsOf(map));
}

Value ApplyIdentities(ir::MapOp map, const shape::ConstraintGraph& facts, OpBuilder& builder) {
  if (ir::PropertiesOf(map.getKind()).Has(ir::MapProperties::kCompares))
    return SimplifyComparison(map, facts, builder);
  switch (map.getKind()) {
    case MapKind::kCast:
      return SimplifyCast(map, builder);
    case MapKind::kNot:
      return InputOf(map.getInputs().front(), MapKind::kNot);
    case MapKind::kSelect:
      return SimplifySelect(map.getInputs());
    default:
      return map.getInputs().size() == 2 ? SimplifyBinary(map, builder) : Value();
  }
}

Value SinkBroadcasts(ir::MapOp map, OpBuilder& builder) {
  // A broadcast to nothing hides a zero divisor, which the smaller map would meet.
  const Value divisor = map.getInputs().back();
  if (ir::MayFault(map) && (!ir::SplatOf(divisor) || IsSplat(divisor, 0))) return {};
  shape::Dims cover(map.getType().rank(), ir::ExprsOf(map.getContext()).Constant(1));
  for (Value input : map.getInputs()) {
    auto broadcast = input.getDefiningOp<ir::BroadcastOp>();
    if (!broadcast) return {};
    for (auto [axis, dim] : llvm::enumerate(ir::DimsOf(broadcast.getInput()))) {
      if (!dim.Is(1)) cover[axis] = map.getType().dim(axis);
    }
  }
  if (map.getType().withDims(cover) == map.getType()) return {};
  llvm::SmallVector<Value> inputs;
  for (Value input : map.getInputs()) {
    inputs.push_back(
        ir::BroadcastTo(builder, input.getLoc(), input.getDefiningOp()->getOperand(0), cover));
  }
  const Value small = ir::MapOp::create(builder, map.getLoc(), map.getType().withDims(cover),
                                        map.getKind(), inputs);
  return ir::BroadcastTo(builder, map.getLoc(), small, ir::DimsOf(map));
}

}  // namespace

Value SimplifyMap(ir::MapOp map, const shape::ConstraintGraph& facts,
                  mlir::PatternRewriter& rewriter) {
  const Value simpler = ApplyIdentities(map, facts, rewriter);
  return simpler ? simpler : SinkBroadcasts(map, rewriter);
}

}  // namespace pliant::transforms
