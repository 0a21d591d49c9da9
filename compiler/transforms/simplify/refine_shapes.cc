#include "compiler/transforms/passes.h"
#include "ir/shape_facts.h"

namespace pliant::transforms {
namespace {

using shape::Expr;

// One set of facts serves the whole model, so dims that were identical stay identical.
class Refiner {
 public:
  explicit Refiner(const shape::ConstraintGraph& facts) : facts_(facts) {}

  void Refine(mlir::Operation* op) {
    for (mlir::Value result : op->getResults()) RefineType(result);
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Value argument : region.getArguments()) RefineType(argument);
    }
    // A check is left alone, or it would be simplified by the very fact that it enforces.
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case([&](ir::Primitive primitive) {
          ir::ReplaceExprs(primitive, [&](Expr expr) { return Simplify(expr); });
        })
        .Case([&](ir::IfOp branch) { branch.setCondition(Simplify(branch.getCondition())); })
        .Case([&](ir::ContinueOp next) { next.setCondition(Simplify(next.getCondition())); })
        .Case([&](ir::LoopOp loop) {
          loop.setTripCount(Simplify(loop.getTripCount()));
          loop.setCondition(Simplify(loop.getCondition()));
        });
  }

 private:
  Expr Simplify(Expr expr) {
    Expr& simplified = cache_[expr];
    if (!simplified) simplified = facts_.Simplify(expr);
    return simplified;
  }

  shape::Dims Simplify(llvm::ArrayRef<Expr> exprs) {
    shape::Dims simplified;
    for (Expr expr : exprs) simplified.push_back(Simplify(expr));
    return simplified;
  }

  void RefineType(mlir::Value value) {
    value.setType(ir::TypeOf(value).withDims(Simplify(ir::DimsOf(value))));
  }

  const shape::ConstraintGraph& facts_;
  absl::flat_hash_map<Expr, Expr> cache_;
};

// The branch's checks join the segment around it. That is sound, because they always ran.
void Inline(ir::IfOp branch, mlir::Block& taken) {
  mlir::Operation* yield = taken.getTerminator();
  branch->getBlock()->getOperations().splice(branch->getIterator(), taken.getOperations(),
                                             taken.begin(), yield->getIterator());
  mlir::OpBuilder builder(branch);
  for (auto [result, value] : llvm::zip_equal(branch.getResults(), yield->getOperands())) {
    result.replaceAllUsesWith(ir::ReshapeTo(builder, branch.getLoc(), value, ir::DimsOf(result)));
  }
  branch.erase();
}

}  // namespace

void RefineShapes(ir::ModelOp model) {
  const ir::ShapeFacts facts(model);
  // Inner branches come first, so none is used after the one around it is erased.
  std::vector<std::pair<ir::IfOp, mlir::Block*>> decided;
  model.walk([&](ir::IfOp branch) {
    if (!branch.getSymbols().empty()) return;
    if (facts.At(branch).Proves(branch.getCondition())) {
      decided.emplace_back(branch, &branch.getThenRegion().front());
    } else if (facts.At(branch).Refutes(branch.getCondition())) {
      decided.emplace_back(branch, &branch.getElseRegion().front());
    }
  });
  Refiner refiner(facts.global());
  model->walk([&](mlir::Operation* op) { refiner.Refine(op); });
  for (auto [branch, taken] : decided) Inline(branch, *taken);
}

}  // namespace pliant::transforms
