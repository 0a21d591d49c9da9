#include "compiler/transforms/rewrite.h"

#include <utility>

#include "compiler/transforms/passes.h"
#include "ir/shape_facts.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace pliant::transforms {
namespace {

class RulePattern : public mlir::RewritePattern {
 public:
  RulePattern(mlir::MLIRContext* context, Rule rule)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context), rule_(rule) {}

  mlir::LogicalResult matchAndRewrite(Operation* op,
                                      mlir::PatternRewriter& rewriter) const override {
    if (op->getNumResults() != 1 || op->getNumRegions() != 0) return mlir::failure();
    const Value replacement = rule_(op, rewriter);
    if (!replacement) return mlir::failure();
    rewriter.replaceOp(op, replacement);
    return mlir::success();
  }

 private:
  Rule rule_;
};

}  // namespace

void ApplyRule(ir::ModelOp model, Rule rule) {
  mlir::RewritePatternSet patterns(model.getContext());
  patterns.add<RulePattern>(model.getContext(), rule);
  mlir::GreedyRewriteConfig config;
  config.setUseTopDownTraversal()
      .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled)
      .enableFolding(false)
      .enableConstantCSE(false);
  // Failure only says that there was more to do, and the IR is right either way.
  (void)mlir::applyPatternsGreedily(model, std::move(patterns), config);
}

Value CloneOn(mlir::OpBuilder& builder, Operation* op, Value input) {
  auto copy = mlir::cast<ir::Primitive>(op->clone());
  copy->setOperand(0, input);
  copy->getResult(0).setType(copy.ResultType());
  return builder.insert(copy)->getResult(0);
}

bool ReadsWindows(ir::MatmulOp matmul) {
  Operation* op = matmul.getLhs().getDefiningOp();
  while (ir::IsView(op) && !mlir::isa<ir::WindowOp>(op)) op = op->getOperand(0).getDefiningOp();
  return ir::IsView(op);
}

Value SliceAxis(mlir::OpBuilder& builder, mlir::Location location, Value value, int64_t axis,
                Expr start, Expr count) {
  shape::Dims starts(ir::TypeOf(value).rank(), start.context().Constant(0));
  const shape::Dims steps(starts.size(), start.context().Constant(1));
  starts[axis] = start;
  return ir::SliceOp::create(builder, location, ir::TypeOf(value).withDim(axis, count), value,
                             starts, steps);
}

std::optional<Expr> ExactQuotient(Expr a, Expr b, const shape::ConstraintGraph& facts) {
  if (a.Is(0) || b.Is(0)) return std::nullopt;
  const Expr quotient = facts.Simplify(shape::FloorDiv(a, b));
  return facts.ProvesEqual(quotient * b, a) ? std::optional(quotient) : std::nullopt;
}

Value BuildSplat(mlir::OpBuilder& builder, mlir::Location location, ir::DataAttr element,
                 llvm::ArrayRef<Expr> dims) {
  const std::vector<int64_t> ones(dims.size(), 1);
  return ir::BroadcastTo(builder, location,
                         ir::ConstantOp::create(builder, location, element, ones), dims);
}

void SimplifyAlgebra(ir::ModelOp model) {
  const ir::ShapeFacts facts(model);
  ApplyRule(model, [&](Operation* op, mlir::PatternRewriter& rewriter) {
    if (auto map = mlir::dyn_cast<ir::MapOp>(op)) return SimplifyMap(map, facts.global(), rewriter);
    if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(op)) return SinkScales(matmul, rewriter);
    if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op))
      return SimplifyScatter(scatter, facts.global());
    auto primitive = mlir::dyn_cast<ir::Primitive>(op);
    return primitive ? primitive.Fold(rewriter) : Value();
  });
}

void RemoveDeadCode(ir::ModelOp model) {
  model->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation* op) {
    if (op != model && mlir::isOpTriviallyDead(op)) op->erase();
  });
}

}  // namespace pliant::transforms
