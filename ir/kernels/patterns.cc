// What MLIR's canonicalizer does to a kernel, beyond folding its constants.
#include "ir/data.h"
#include "ir/kernels/ops.h"
#include "mlir/IR/PatternMatch.h"

namespace pliant::ir::pk {
namespace {

using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::Value;

// The one element that all of `block` has, with rank 0, if its views show that.
Value UniformElement(PatternRewriter& rewriter, Value block) {
  return ReshapeTo(rewriter, block.getLoc(), BehindViews(block), {});
}

Value Splat(PatternRewriter& rewriter, Value element, llvm::ArrayRef<shape::Expr> dims) {
  const shape::Dims ones(dims.size(), ExprsOf(element.getContext()).Constant(1));
  return BroadcastTo(rewriter, element.getLoc(),
                     ReshapeTo(rewriter, element.getLoc(), element, ones), dims);
}

Value Sum(PatternRewriter& rewriter, Value a, Value b) {
  return MapOp::create(rewriter, a.getLoc(), MapKind::kAdd, mlir::ValueRange{a, b});
}

template <typename View>
LogicalResult FoldView(View view, PatternRewriter& rewriter) {
  if (!view->template getParentOfType<KernelOp>()) return mlir::failure();
  const Value simpler = view.Fold(rewriter);
  if (simpler) rewriter.replaceOp(view, simpler);
  return mlir::success(simpler != nullptr);
}

// A pointer starts at offset 0, so most sums of offsets begin with one.
LogicalResult DropZeroTerm(MapOp sum, PatternRewriter& rewriter) {
  if (sum.getKind() != MapKind::kAdd || !IsInteger(DTypeOf(sum))) return mlir::failure();
  for (const int side : {0, 1}) {
    const DataAttr term = SplatOf(sum.getOperand(side));
    if (!term || IntegerAt(term, 0) != 0) continue;
    rewriter.replaceOp(sum, sum.getOperand(1 - side));
    return mlir::success();
  }
  return mlir::failure();
}

// `sums + dot(a, b)` becomes `dot(a, b, sums)`, which can add to the sums where they are.
LogicalResult AccumulateDot(MapOp sum, PatternRewriter& rewriter) {
  if (sum.getKind() != MapKind::kAdd) return mlir::failure();
  for (const int side : {1, 0}) {
    auto dot = sum.getOperand(side).getDefiningOp<DotOp>();
    if (!dot || dot.getSums() || !dot->hasOneUse() || dot->getBlock() != sum->getBlock()) continue;
    rewriter.replaceOpWithNewOp<DotOp>(sum, sum.getType(), dot.getLhs(), dot.getRhs(),
                                       sum.getOperand(1 - side));
    return mlir::success();
  }
  return mlir::failure();
}

// The maps that lead from `first` to `last`, last first, if each adds or subtracts one number.
std::optional<llvm::SmallVector<mlir::OpOperand*>> UniformSteps(Value first, Value last) {
  llvm::SmallVector<mlir::OpOperand*> steps;
  while (last != first) {
    MapOp map = MapOfKind(last, MapKind::kAdd);
    const int side = map && IsScalar(BehindViews(map.getOperand(0))) ? 0 : 1;
    if (!map) map = MapOfKind(last, MapKind::kSub);
    if (!map || !IsScalar(BehindViews(map.getOperand(side)))) return std::nullopt;
    steps.push_back(&map->getOpOperand(side));
    last = map.getOperand(1 - side);
  }
  return steps;
}

// After `pointers += step` in a loop, the block is still its first value plus one number. The loop
// then carries only that number, and the block's strides stay in view.
LogicalResult CarryOnlyTheDistance(WhileOp loop, PatternRewriter& rewriter) {
  mlir::Operation* yield = loop.getBody()->getTerminator();
  for (mlir::BlockArgument carried : loop.getBody()->getArguments()) {
    const unsigned i = carried.getArgNumber();
    if (IsScalar(carried) || !IsInteger(DTypeOf(carried))) continue;
    const auto steps = UniformSteps(carried, yield->getOperand(i));
    if (!steps) continue;

    const Value first = loop.getInits()[i];
    const TensorType number = TypeOf(first).withDims({});
    const auto as_distance = [&](Value value) {
      const auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
      value.setType(number);
      rewriter.setInsertionPointAfterValue(value);
      const Value block = Sum(rewriter, first, Splat(rewriter, value, DimsOf(first)));
      for (mlir::OpOperand* use : uses)
        rewriter.modifyOpInPlace(use->getOwner(), [&] { use->set(block); });
    };
    as_distance(carried);
    as_distance(loop.getResult(i));
    rewriter.setInsertionPoint(yield);
    Value distance = carried;
    for (mlir::OpOperand* step : *steps) {
      distance =
          MapOp::create(rewriter, yield->getLoc(), mlir::cast<MapOp>(step->getOwner()).getKind(),
                        mlir::ValueRange{distance, UniformElement(rewriter, step->get())});
    }
    rewriter.modifyOpInPlace(yield, [&] { yield->setOperand(i, distance); });
    rewriter.setInsertionPoint(loop);
    const Value zero = ConstantOp::create(rewriter, loop.getLoc(),
                                          IntegerData(loop.getContext(), number.getDtype(), 0),
                                          llvm::ArrayRef<int64_t>());
    rewriter.modifyOpInPlace(loop, [&] { loop->setOperand(i, zero); });
    return mlir::success();
  }
  return mlir::failure();
}

}  // namespace

void KernelDialect::getCanonicalizationPatterns(mlir::RewritePatternSet& results) const {
  results.add(FoldView<BroadcastOp>).add(FoldView<ReshapeOp>).add(FoldView<TransposeOp>);
  results.add(DropZeroTerm).add(AccumulateDot).add(CarryOnlyTheDistance);
}

}  // namespace pliant::ir::pk
