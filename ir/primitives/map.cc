// pl.map, and the table of its kinds.
#include "ir/map_kinds.h"
#include "ir/verify.h"
#include "shape_analysis/status.h"

namespace pliant::ir {
namespace {

using enum MapKind;
using enum MapProperties::Flag;

bool IsAny(DType /*dtype*/) { return true; }
bool IsNumber(DType dtype) { return dtype != DType::kBool; }
bool IsBits(DType dtype) { return !IsFloat(dtype); }
bool IsScale(DType dtype) { return dtype == DType::kF32 || dtype == DType::kI32; }

// A polynomial costs 20 or 30 instructions, and going lane by lane about 200.
const struct {
  std::initializer_list<MapKind> kinds;
  MapProperties properties;
} kTable[] = {
    {{kCast}, {1, IsAny, 1, 1, 1, kConverts}},
    {{kBitCast}, {1, IsNumber, 1, 1, 1, kConverts}},
    {{kExp, kSqrt, kErf, kTanh}, {1, IsFloat, 20, 20, 0}},
    {{kExpm1, kLog, kLog1p, kSinh, kCosh}, {1, IsFloat, 30, 200, 0}},
    {{kSin, kCos, kTan, kAsin, kAcos, kAtan}, {1, IsFloat, 30, 200, 0}},
    {{kAsinh, kAcosh, kAtanh}, {1, IsFloat, 200, 200, 0}},
    {{kFloor, kCeil, kRound}, {1, IsFloat, 1, 1, 0}},
    {{kNeg, kAbs}, {1, IsNumber, 1, 1, 1}},
    {{kAdd, kMul, kMin, kMax}, {2, IsNumber, 1, 1, 1, kCommutes}},
    {{kSub}, {2, IsNumber, 1, 1, 1}},
    {{kDiv}, {2, IsNumber, 20, 20, 200, kDivides}},
    {{kRem}, {2, IsNumber, 200, 200, 200, kDivides}},
    {{kMod}, {2, IsInteger, 0, 0, 200, kDivides}},
    {{kPow}, {2, IsNumber, 200, 200, 200}},
    {{kNot}, {1, IsBits, 0, 0, 1}},
    {{kAnd, kOr, kXor}, {2, IsBits, 0, 0, 1, kCommutes}},
    {{kShl, kShr}, {2, IsUnsignedInteger, 0, 0, 1}},
    {{kEq}, {2, IsAny, 1, 1, 1, kCommutes | kCompares}},
    {{kLt, kLe}, {2, IsNumber, 1, 1, 1, kCompares}},
    {{kSelect}, {3, IsAny, 1, 1, 1}},
    {{kDequantize}, {3, IsScale, 1, 1, 1}},
};

DType OperandDType(MapOp map, size_t position) {
  if (map.getKind() == kSelect && position == 0) return DType::kBool;
  const DType values = DTypeOf(map.getInputs().front());
  if (map.getKind() != kDequantize || position == 2) return DTypeOf(map.getInputs().back());
  return IsInteger(values) ? values : DType::kI8;
}

TensorType MappedType(MapKind kind, mlir::ValueRange inputs) {
  const TensorType last = TypeOf(inputs.back());
  return PropertiesOf(kind).Has(kCompares) ? last.withDtype(DType::kBool) : last;
}

}  // namespace

const MapProperties& PropertiesOf(MapKind kind) {
  for (const auto& row : kTable) {
    if (llvm::is_contained(row.kinds, kind)) return row.properties;
  }
  PLIANT_BUG("a kind of map has no row in the table");
}

void MapOp::build(OpBuilder& builder, mlir::OperationState& state, MapKind kind,
                  mlir::ValueRange inputs) {
  build(builder, state, MappedType(kind, inputs), kind, inputs);
}

TensorType MapOp::ResultType() {
  const TensorType type = MappedType(getKind(), getInputs());
  return PropertiesOf(getKind()).Has(kConverts) ? type.withDtype(DTypeOf(*this)) : type;
}

LogicalResult MapOp::verify() {
  const MapProperties& properties = PropertiesOf(getKind());
  if (getInputs().size() != properties.arity)
    return emitOpError("has the wrong number of operands");
  const DType dtype = DTypeOf(getInputs().back());
  if (!properties.takes(dtype)) return emitOpError("does not take ") << stringifyDType(dtype);
  for (auto [i, input] : llvm::enumerate(getInputs())) {
    const TensorType wanted = getType().withDtype(OperandDType(*this, i));
    if (input.getType() != wanted)
      return emitOpError("expects operand ") << i << " to be " << wanted;
  }
  if (getKind() != kBitCast)
    return Expect(*this, getType() == ResultType(), "another result dtype");
  return Expect(*this,
                ByteSize(dtype) >= 4 && ByteSize(dtype) == ByteSize(DTypeOf(*this)) &&
                    IsFloat(dtype) != IsFloat(DTypeOf(*this)),
                "f32 or f64 on one side, and an integer of its width on the other");
}

int64_t MapOp::InstructionCount() {
  const MapProperties& properties = PropertiesOf(getKind());
  if (!IsFloat(DTypeOf(*this))) return properties.integer_cost;
  return DTypeOf(*this) == DType::kF64 ? properties.f64_cost : properties.float_cost;
}

llvm::StringRef MapOp::FaultMessage() {
  const bool checks = IsInteger(DTypeOf(*this)) && PropertiesOf(getKind()).Has(kDivides);
  return checks ? "divides by zero" : "";
}

}  // namespace pliant::ir
