#include "compiler/transforms/rewrite.h"

#include <utility>

#include "compiler/transforms/passes.h"
#include "ir/indexing.h"
#include "ir/shape_facts.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace pliant::transforms {
namespace {

class RulePattern : public mlir::RewritePattern {
 public:
  RulePattern(mlir::MLIRContext* context, Rule rule)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context), rule_(rule) {}

  mlir::LogicalResult matchAndRewrite(mlir::Operation* op,
                                      mlir::PatternRewriter& rewriter) const override {
    if (op->getNumResults() != 1 || op->getNumRegions() != 0) return mlir::failure();
    const mlir::Value replacement = rule_(op, rewriter);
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

mlir::Value ReshapeTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                      llvm::ArrayRef<shape::Expr> dims) {
  if (ir::DimsOf(value) == dims) return value;
  return ir::ReshapeOp::create(builder, location, ir::TypeOf(value).withDims(dims), value);
}

mlir::Value BroadcastTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                        llvm::ArrayRef<shape::Expr> dims) {
  if (ir::DimsOf(value) == dims) return value;
  return ir::BroadcastOp::create(builder, location, ir::TypeOf(value).withDims(dims), value);
}

mlir::Value CloneOn(mlir::OpBuilder& builder, mlir::Operation* op, mlir::Value input) {
  mlir::Operation* copy = op->clone();
  copy->setOperand(0, input);
  copy->getResult(0).setType(ir::TypeOf(op->getResult(0)).withDtype(ir::DTypeOf(input)));
  return builder.insert(copy)->getResult(0);
}

bool ReadsWindows(ir::MatmulOp matmul) {
  mlir::Operation* op = matmul.getLhs().getDefiningOp();
  while (ir::IsView(op) && !mlir::isa<ir::WindowOp>(op)) op = op->getOperand(0).getDefiningOp();
  return ir::IsView(op);
}

mlir::Value SliceAxis(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                      int64_t axis, shape::Expr start, shape::Expr count) {
  shape::Dims dims = ir::DimsOf(value);
  shape::Dims starts(dims.size(), start.context().Constant(0));
  const shape::Dims steps(dims.size(), start.context().Constant(1));
  dims[axis] = count;
  starts[axis] = start;
  return ir::SliceOp::create(builder, location, ir::TypeOf(value).withDims(dims), value, starts,
                             steps);
}

bool KeepsAxis(ir::SliceOp slice, int64_t axis) {
  const shape::Expr dim = slice.getType().dim(axis);
  return slice.getStarts()[axis].Is(0) && dim == ir::DimsOf(slice.getInput())[axis] &&
         (slice.getSteps()[axis].Is(1) || dim.Is(1));
}

std::optional<shape::Expr> ExactQuotient(shape::Expr a, shape::Expr b,
                                         const shape::ConstraintGraph& facts) {
  if (a.Is(0) || b.Is(0)) return std::nullopt;
  const shape::Expr quotient = facts.Simplify(shape::FloorDiv(a, b));
  return facts.ProvesEqual(quotient * b, a) ? std::optional(quotient) : std::nullopt;
}

mlir::Value BuildSplat(mlir::OpBuilder& builder, mlir::Location location, ir::DataAttr element,
                       llvm::ArrayRef<shape::Expr> dims) {
  const std::vector<int64_t> ones(dims.size(), 1);
  return BroadcastTo(builder, location, ir::ConstantOp::create(builder, location, element, ones),
                     dims);
}

void SimplifyAlgebra(ir::ModelOp model) {
  const ir::ShapeFacts facts(model);
  ApplyRule(model, [&](mlir::Operation* op, mlir::PatternRewriter& rewriter) {
    if (auto map = mlir::dyn_cast<ir::MapOp>(op)) return SimplifyMap(map, facts.global(), rewriter);
    if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(op)) return SinkScales(matmul, rewriter);
    if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op))
      return SimplifyScatter(scatter, facts.global());
    return SimplifyView(op, rewriter);
  });
}

void RemoveDeadCode(ir::ModelOp model) {
  model->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation* op) {
    if (op != model && mlir::isOpTriviallyDead(op)) op->erase();
  });
}

}  // namespace pliant::transforms
