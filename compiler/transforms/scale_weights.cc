// Moves a constant scale of each column of a product into the matmul's weights, which is how a
// BatchNorm after a convolution comes to cost nothing.
#include <cmath>
#include <optional>

#include "compiler/transforms/rewrite.h"
#include "ir/data.h"

namespace pliant::transforms {
namespace {

using ir::MapKind;
using mlir::Value;

ir::ConstantOp ConstantBehind(Value value) {
  if (auto broadcast = value.getDefiningOp<ir::BroadcastOp>()) value = broadcast.getInput();
  return value.getDefiningOp<ir::ConstantOp>();
}

// The only axis along which `constant` has several elements.
std::optional<int64_t> OnlyAxis(ir::ConstantOp constant) {
  const int64_t count = ir::ElementCount(constant.getData());
  for (auto [axis, dim] : llvm::enumerate(ir::DimsOf(constant))) {
    if (count > 1 && dim.Is(count)) return axis;
  }
  return std::nullopt;
}

// A scale beyond this, or its inverse, could make a weight overflow or vanish, or be what keeps a
// sum from doing so.
constexpr double kGreatestScale = 0x1p40;

bool IsModerate(ir::DataAttr scale) {
  return llvm::all_of(llvm::seq(ir::ElementCount(scale)), [&](int64_t i) {
    const double size = std::abs(ir::FloatAt(scale, i));
    return size == 0 || (size >= 1 / kGreatestScale && size <= kGreatestScale);
  });
}

// An operand that is constant, and the axis along which the scale would apply to it.
struct Target {
  mlir::OpOperand* operand;
  int64_t axis;
};

// The weights, and any bias, through which a scale along `axis` of `value` can be applied. Empty if
// there are none, or if something else needs them or a value on the way.
llvm::SmallVector<Target> FindTargets(Value value, int64_t axis) {
  constexpr int kMostSteps = 8;  // Keeps the pass linear
  llvm::SmallVector<Target> targets;
  for (int step = 0; step < kMostSteps && value.hasOneUse(); ++step) {
    mlir::Operation* op = value.getDefiningOp();
    const bool is_last = axis == ir::TypeOf(value).rank() - 1;
    if (auto matmul = mlir::dyn_cast_or_null<ir::MatmulOp>(op)) {
      const Value weights = matmul.getRhs();
      if (!is_last || matmul.getPacked() || !weights.getDefiningOp<ir::ConstantOp>()) break;
      if (!weights.hasOneUse()) break;
      targets.push_back({&matmul.getRhsMutable(), axis});
      return targets;
    }
    if (auto transpose = mlir::dyn_cast_or_null<ir::TransposeOp>(op)) {
      axis = transpose.getPermutation()[axis];
      value = transpose.getInput();
    } else if (auto reshape = mlir::dyn_cast_or_null<ir::ReshapeOp>(op)) {
      const llvm::ArrayRef<shape::Expr> from = ir::DimsOf(reshape.getInput());
      const llvm::ArrayRef<shape::Expr> to = ir::DimsOf(value);
      const bool ends = llvm::all_of(to.drop_front(axis + 1), [](auto dim) { return dim.Is(1); });
      if (!ends || from.empty() || from.back() != to[axis]) break;
      axis = from.size() - 1;
      value = reshape.getInput();
    } else {
      auto add = mlir::dyn_cast_or_null<ir::MapOp>(op);
      if (!add || add.getKind() != MapKind::kAdd) break;
      const unsigned bias = ConstantBehind(add.getInputs()[1]) ? 1 : 0;
      if (!ConstantBehind(add.getInputs()[bias])) break;
      targets.push_back({&op->getOpOperand(bias), axis});
      value = add.getInputs()[1 - bias];
    }
  }
  return {};
}

void Scale(const Target& target, ir::DataAttr scale, mlir::PatternRewriter& rewriter) {
  mlir::Operation* user = target.operand->getOwner();
  const Value value = target.operand->get();
  const mlir::OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(user);
  std::vector<int64_t> dims(ir::TypeOf(value).rank(), 1);
  dims[target.axis] = ir::ElementCount(scale);
  const Value factors =
      BroadcastTo(rewriter, user->getLoc(),
                  ir::ConstantOp::create(rewriter, user->getLoc(), scale, dims), ir::DimsOf(value));
  const Value scaled =
      ir::MapOp::create(rewriter, user->getLoc(), MapKind::kMul, mlir::ValueRange{value, factors});
  rewriter.modifyOpInPlace(user, [&] { target.operand->set(scaled); });
}

}  // namespace

Value ScaleWeights(ir::MapOp map, mlir::PatternRewriter& rewriter) {
  if (map.getKind() != MapKind::kMul || ir::DTypeOf(map) != ir::DType::kF32) return {};
  const unsigned side = ConstantBehind(map.getInputs()[1]) ? 1 : 0;
  ir::ConstantOp scale = ConstantBehind(map.getInputs()[side]);
  const std::optional<int64_t> axis = scale ? OnlyAxis(scale) : std::nullopt;
  if (!axis || map.getType().dim(*axis) != scale.getType().dim(*axis)) return {};
  const Value product = map.getInputs()[1 - side];
  const llvm::SmallVector<Target> targets = FindTargets(product, *axis);
  if (targets.empty() || !IsModerate(scale.getData())) return {};
  for (const Target& target : targets) Scale(target, scale.getData(), rewriter);
  return product;
}

}  // namespace pliant::transforms
