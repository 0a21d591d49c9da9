// Recognises the dequantisation that weight-only exporters spell as Cast, Sub and Mul.
#include <cmath>
#include <vector>

#include "compiler/transforms/rewrite.h"
#include "ir/data.h"
#include "ir/widening.h"

namespace pliant::transforms {
namespace {

// The integers of at most 8 bits that `value` is a cast of, or null.
Value NarrowIntegers(Value value) {
  ir::MapOp cast = ir::MapOfKind(value, MapKind::kCast);
  if (!ir::IsWidening(cast)) return {};
  const Value input = cast.getInputs().front();
  if (ir::IsFloat(ir::DTypeOf(input))) return NarrowIntegers(input);
  return ir::BitWidth(ir::DTypeOf(input)) <= 8 ? input : Value();
}

// A float that is a cast or a constant, or a broadcast of one, as `dtype`. Null unless that is
// exact.
Value AsZeroPoint(Value value, DType dtype, mlir::OpBuilder& builder) {
  if (auto broadcast = value.getDefiningOp<ir::BroadcastOp>()) {
    const Value source = AsZeroPoint(broadcast.getInput(), dtype, builder);
    return source ? CloneOn(builder, broadcast, source) : Value();
  }
  if (const Value source = NarrowIntegers(value))
    return ir::DTypeOf(source) == dtype ? source : Value();
  auto constant = value.getDefiningOp<ir::ConstantOp>();
  if (!constant) return {};
  const double range = 1 << ir::BitWidth(dtype);
  const double least = ir::IsSignedInteger(dtype) ? -range / 2 : 0;
  std::vector<int64_t> numbers;
  for (int64_t i = 0; i < ir::ElementCount(constant.getData()); ++i) {
    const double number = ir::FloatAt(constant.getData(), i);
    if (number != std::trunc(number) || number < least || number >= least + range) return {};
    numbers.push_back(static_cast<int64_t>(number));
  }
  return ir::ConstantOp::create(builder, value.getLoc(), constant.getType().withDtype(dtype),
                                ir::IntegerData(builder.getContext(), dtype, numbers));
}

bool IsKnown(Value value) {
  return ir::BehindViews(value).getDefiningOp<ir::ConstantOp>() || ir::IsWidenedConstant(value);
}

}  // namespace

Value AsDequantize(ir::MapOp map, mlir::OpBuilder& builder) {
  const bool scales = map.getKind() == MapKind::kMul;
  if ((!scales && map.getKind() != MapKind::kSub) || ir::DTypeOf(map) != DType::kF32 ||
      !llvm::all_of(map.getInputs(), IsKnown)) {
    return {};
  }
  const auto build = [&](Value values, Value zero_point, Value scale) -> Value {
    return ir::MapOp::create(builder, map.getLoc(), MapKind::kDequantize,
                             mlir::ValueRange{values, zero_point, scale});
  };
  const auto filled = [&](ir::DataAttr element) {
    return BuildSplat(builder, map.getLoc(), element, ir::DimsOf(map));
  };
  const ir::DataAttr one = ir::FloatData(map.getContext(), DType::kF32, 1.0);
  for (int side = 0; side < (scales ? 2 : 1); ++side) {
    const Value weights = map.getInputs()[side];
    const Value other = map.getInputs()[1 - side];
    ir::MapOp centred = ir::MapOfKind(weights, MapKind::kDequantize);
    if (scales && centred && ir::SplatOf(centred.getInputs()[2]) == one) {
      return build(centred.getInputs()[0], centred.getInputs()[1], other);
    }
    const Value values = NarrowIntegers(weights);
    if (!values) continue;
    const DType dtype = ir::DTypeOf(values);
    if (scales) return build(values, filled(ir::IntegerData(map.getContext(), dtype, 0)), other);
    if (const Value zero_point = AsZeroPoint(other, dtype, builder))
      return build(values, zero_point, filled(one));
  }
  return {};
}

}  // namespace pliant::transforms
