#include "fusion/reads.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "shape_analysis/substitute.h"

namespace pliant::fusion {
namespace {

using shape::Expr;

class Walk {
 public:
  explicit Walk(ir::Indexing& indexing) : indexing_(indexing) {}

  void Use(mlir::Value value, const ir::Index& index) {
    if (!seen_.emplace(value.getAsOpaquePointer(), index).second) return;
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || ir::IsScheduled(op)) {
      reads_.elements.push_back({value, index});
    } else {
      Compute(op, index);
    }
  }

  void Compute(mlir::Operation* op, const ir::Index& index) {
    llvm::append_range(reads_.coordinates,
                       mlir::cast<ir::Primitive>(op).CoordinatesUsed(indexing_, index));
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      Use(operand.get(), indexing_.OperandIndex(operand, index));
    }
  }

  Reads Take() { return std::move(reads_); }

 private:
  ir::Indexing& indexing_;
  absl::flat_hash_set<std::pair<void*, ir::Index>> seen_;
  Reads reads_;
};

bool IsLinear(Expr expr, Expr variable) {
  return variable.constant() || shape::StrideAlong(expr, variable).has_value();
}

// What `variable` is divided by in `expr`.
void CollectDivisors(Expr expr, Expr variable, shape::Dims& divisors) {
  if (!expr.Uses(variable)) return;
  if (expr.kind() == shape::ExprKind::kFloorDiv) {
    divisors.push_back(expr.operands()[1]);
    return;
  }
  for (Expr operand : expr.operands()) CollectDivisors(operand, variable, divisors);
}

}  // namespace

Reads ReadsToUse(const ir::Element& element, ir::Indexing& indexing) {
  Walk walk(indexing);
  walk.Use(element.value, element.index);
  return walk.Take();
}

Reads ReadsToCompute(const ir::Element& element, ir::Indexing& indexing) {
  mlir::Operation* op = element.value.getDefiningOp();
  if (!mlir::isa_and_nonnull<ir::StageOp, ir::ReduceOp>(op)) return ReadsToUse(element, indexing);
  Walk walk(indexing);
  walk.Compute(op, element.index);
  return walk.Take();
}

bool IsSeparable(Expr expr, Expr variable, llvm::ArrayRef<Expr> others) {
  const llvm::ArrayRef<Expr> terms =
      expr.kind() == shape::ExprKind::kAdd
          ? llvm::ArrayRef(expr.operands().data(), expr.operands().size())
          : llvm::ArrayRef(expr);
  return variable.constant() || llvm::none_of(terms, [&](Expr term) {
           return term.Uses(variable) && llvm::any_of(others, [&](Expr other) {
                    return !other.constant() && term.Uses(other);
                  });
         });
}

std::optional<LhsAccess> FindLhsAccess(mlir::Value lhs, ir::Indexing& indexing) {
  const ir::Index index = indexing.NewIndex(ir::DimsOf(lhs));
  const Expr offset = indexing.Flatten(indexing.ThroughViews({lhs, index}));
  const Expr row = index[index.size() - 2];
  const Expr column = index.back();
  const Expr depth = ir::DimsOf(lhs).back();
  if (!IsSeparable(offset, row, column)) return std::nullopt;
  if (IsLinear(offset, column)) return LhsAccess{depth, IsLinear(offset, row)};

  shape::Dims lengths;
  CollectDivisors(offset, column, lengths);
  for (Expr length : lengths) {
    const Expr runs = shape::FloorDiv(depth, length);
    if (runs * length != depth) continue;
    const Expr run = indexing.NewVariable(runs);
    const Expr step = indexing.NewVariable(length);
    const Expr split = shape::Substitute(offset, {{column, run * length + step}});
    if (IsLinear(split, step) && IsSeparable(split, step, run)) return LhsAccess{length};
  }
  return LhsAccess{indexing.Constant(1)};
}

}  // namespace pliant::fusion
