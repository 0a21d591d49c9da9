// Moves a scalar scale from queries or keys to their scores, where it joins the epilogue and no
// longer stands between the matmul and the memory that it reads. The scale of any other product
// stays where the model has it, so that its quotients and its overflows are the model's.
#include <cmath>

#include "compiler/transforms/rewrite.h"
#include "ir/data.h"
#include "ir/softmax.h"

namespace pliant::transforms {
namespace {

// A scale beyond this, or its inverse, may be what keeps the sums from overflowing or vanishing.
constexpr double kGreatestScale = 1024;

bool IsModerate(double scale) {
  return std::abs(scale) <= kGreatestScale && std::abs(scale) >= 1 / kGreatestScale;
}

// Whether only a softmax reads `value`, perhaps after a mask or a bias.
bool IsScores(Value value) {
  constexpr int kMostSteps = 16;  // Keeps the pass linear
  for (int step = 0; step < kMostSteps && value.hasOneUse(); ++step) {
    Operation* user = *value.user_begin();
    auto map = mlir::dyn_cast<ir::MapOp>(user);
    const bool adjusts = map && llvm::is_contained({MapKind::kAdd, MapKind::kSub, MapKind::kMul,
                                                    MapKind::kDiv, MapKind::kMax, MapKind::kSelect},
                                                   map.getKind());
    if (!adjusts && !ir::IsView(user)) return false;
    value = user->getResult(0);
  }
  return value.hasNUses(2) && llvm::any_of(value.getUsers(), [](Operation* user) {
           return mlir::isa<ir::MapOp>(user) && ir::SubtractedMaximum(user->getResult(0));
         });
}

// The map that computes `value`, through views, if nothing else needs it.
ir::MapOp PrivateProducer(Value value) {
  while (value.hasOneUse()) {
    Operation* op = value.getDefiningOp();
    if (!mlir::isa_and_nonnull<ir::ReshapeOp, ir::TransposeOp, ir::BroadcastOp>(op)) {
      return mlir::dyn_cast_or_null<ir::MapOp>(op);
    }
    value = op->getOperand(0);
  }
  return {};
}

// A division stays a division, so that quotients of whole numbers stay exact.
struct Scale {
  double multiplier = 1;
  double divisor = 1;
};

// Moves one scale from `operand` into `total`, and says whether there was one.
bool TakeScale(Value operand, Scale& total, mlir::PatternRewriter& rewriter) {
  ir::MapOp map = PrivateProducer(operand);
  if (!map) return false;
  const bool multiplies = map.getKind() == MapKind::kMul;
  if (!multiplies && map.getKind() != MapKind::kDiv) return false;
  const size_t side = multiplies && !ir::SplatOf(map.getInputs()[1]) ? 0 : 1;
  const ir::DataAttr data = ir::SplatOf(map.getInputs()[side]);
  if (!data) return false;
  const double scale = ir::FloatAt(data, 0);
  double& product = multiplies ? total.multiplier : total.divisor;
  if (!IsModerate(scale) || !IsModerate(product * scale)) return false;
  product *= scale;
  rewriter.replaceOp(map, map.getInputs()[1 - side]);
  return true;
}

Value ApplyScale(mlir::OpBuilder& builder, Value value, MapKind kind, double scale) {
  if (scale == 1) return value;
  const ir::DataAttr element = ir::FloatData(builder.getContext(), DType::kF32, {scale});
  const Value splat = BuildSplat(builder, value.getLoc(), element, ir::DimsOf(value));
  return ir::MapOp::create(builder, value.getLoc(), kind, mlir::ValueRange{value, splat});
}

}  // namespace

Value SinkScales(ir::MatmulOp matmul, mlir::PatternRewriter& rewriter) {
  if (ir::DTypeOf(matmul) != DType::kF32 || !IsScores(matmul)) return {};
  Scale total;
  bool found = false;
  while (TakeScale(matmul.getLhs(), total, rewriter) ||
         TakeScale(matmul.getRhs(), total, rewriter)) {
    found = true;
  }
  if (!found) return {};
  const Value product = rewriter.clone(*matmul)->getResult(0);
  const Value multiplied = ApplyScale(rewriter, product, MapKind::kMul, total.multiplier);
  return ApplyScale(rewriter, multiplied, MapKind::kDiv, total.divisor);
}

}  // namespace pliant::transforms
