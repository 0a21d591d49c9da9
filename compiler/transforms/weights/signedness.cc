#include "compiler/transforms/weights/signedness.h"

#include <string>
#include <utility>

#include "compiler/transforms/rewrite.h"
#include "ir/data.h"

namespace pliant::transforms {
namespace {

DType OtherSignedness(DType dtype) {
  if (ir::IsNibble(dtype)) return dtype == DType::kI4 ? DType::kU4 : DType::kI4;
  return dtype == DType::kI8 ? DType::kU8 : DType::kI8;
}

Value FlipBytes(mlir::OpBuilder& builder, ir::ConstantOp constant, int bits, DType dtype) {
  std::string bytes = constant.getData().getBytes().view().str();
  for (char& byte : bytes) byte = static_cast<char>(byte ^ bits);
  const auto data = ir::DataAttr::get(builder.getContext(), dtype, ir::Bytes(std::move(bytes)));
  return ir::ConstantOp::create(builder, constant.getLoc(), constant.getType().withDtype(dtype),
                                data);
}

// For a value that is not a view.
Value FlipSource(Value value) {
  mlir::OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  const DType dtype = ir::DTypeOf(value);
  const ir::TensorType type = ir::TypeOf(value).withDtype(OtherSignedness(dtype));
  const int top_bit = 1 << (ir::BitWidth(dtype) - 1);
  auto constant = value.getDefiningOp<ir::ConstantOp>();
  if (constant && !constant.getPacked())
    return FlipBytes(builder, constant, top_bit, type.getDtype());
  auto nibbles = value.getDefiningOp<ir::NibblesOp>();
  if (auto pairs = nibbles ? nibbles.getInput().getDefiningOp<ir::ConstantOp>() : nullptr) {
    const Value flipped = FlipBytes(builder, pairs, top_bit << 4 | top_bit, DType::kU8);
    return ir::NibblesOp::create(builder, value.getLoc(), type, flipped);
  }
  const ir::DataAttr bit = ir::IntegerData(value.getContext(), dtype, top_bit);
  const Value mask = BuildSplat(builder, value.getLoc(), bit, type.getDims());
  const Value bits =
      ir::MapOp::create(builder, value.getLoc(), MapKind::kXor, mlir::ValueRange{value, mask});
  return ir::MapOp::create(builder, value.getLoc(), type, MapKind::kCast, bits);
}

Value CloneAfter(Operation* op, Value input) {
  mlir::OpBuilder builder(op->getNextNode());
  return CloneOn(builder, op, input);
}

}  // namespace

Value FlipSign(Value value) {
  llvm::SmallVector<Operation*> views;
  for (; ir::IsView(value.getDefiningOp()); value = views.back()->getOperand(0)) {
    views.push_back(value.getDefiningOp());
  }
  value = FlipSource(value);
  for (Operation* view : llvm::reverse(views)) value = CloneAfter(view, value);
  return value;
}

void DequantizeFlipped(Value value, Value flipped) {
  llvm::SmallVector<std::pair<Value, Value>> pending = {{value, flipped}};
  for (size_t next = 0; next < pending.size(); ++next) {
    const auto [from, to] = pending[next];
    for (Operation* user : llvm::to_vector(from.getUsers())) {
      if (user->getOperand(0) != from) continue;
      if (ir::IsView(user) || mlir::isa<ir::GatherOp>(user)) {
        pending.emplace_back(user->getResult(0), CloneAfter(user, to));
      } else if (user->getNumResults() == 1 &&
                 ir::MapOfKind(user->getResult(0), MapKind::kDequantize)) {
        user->setOperand(1, FlipSign(user->getOperand(1)));
        user->setOperand(0, to);
      }
    }
  }
  for (auto [from, to] : llvm::drop_begin(pending)) {
    if (from.getDefiningOp<ir::GatherOp>() && !from.use_empty())
      from.replaceAllUsesWith(FlipSource(to));
  }
}

}  // namespace pliant::transforms
