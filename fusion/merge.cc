#include "fusion/merge.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "mlir/IR/IRMapping.h"
#include "shape_analysis/status.h"

namespace pliant::fusion {
namespace {

// Bounds the time that one kernel takes to analyse and compile.
constexpr size_t kMostOpsInKernel = 400;
// Without this, each layer that reads a shared mask would search all the layers before it.
constexpr int kMostOpsBetween = 1000;

}  // namespace

absl::StatusOr<Merge> Merge::Propose(ir::FusionOp first, ir::FusionOp second, ir::FusionKind kind) {
  if (first.getBody()->getOperations().size() + second.getBody()->getOperations().size() >
      kMostOpsInKernel) {
    return absl::FailedPreconditionError(
        absl::StrCat("the kernel would have more than ", kMostOpsInKernel, " ops"));
  }
  Merge merge(first, second);
  PLIANT_RETURN_IF_ERROR(merge.FindDependents());
  merge.Build(kind);
  return merge;
}

absl::Status Merge::FindDependents() {
  llvm::SmallPtrSet<mlir::Operation*, 8> dependents;
  const auto reads_first = [&](mlir::Value operand) { return operand.getDefiningOp() == first_; };
  const auto reads_dependent = [&](mlir::Operation* op) {
    return llvm::any_of(op->getOperands(), [&](mlir::Value operand) {
      return dependents.contains(operand.getDefiningOp());
    });
  };
  int between = 0;
  for (mlir::Operation* op = first_->getNextNode(); op != second_; op = op->getNextNode()) {
    if (op == nullptr || ir::EndsSegment(op)) {
      return absl::FailedPreconditionError(
          "control flow or a data-dependent size lies between them");
    }
    if (++between > kMostOpsBetween) {
      return absl::FailedPreconditionError(
          absl::StrCat("more than ", kMostOpsBetween, " ops lie between them"));
    }
    if (reads_dependent(op) || llvm::any_of(op->getOperands(), reads_first)) {
      dependents.insert(op);
      dependents_.push_back(op);
    }
  }
  if (!reads_dependent(second_)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "another kernel must run between them, so merging would make a cycle");
}

void Merge::Build(ir::FusionKind kind) {
  auto body = std::make_unique<mlir::Block>();
  auto builder = mlir::OpBuilder(first_.getContext());
  builder.setInsertionPointToEnd(body.get());
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::Value> results;
  llvm::DenseMap<mlir::Value, mlir::Value> inner;

  for (ir::FusionOp part : {first_, second_}) {
    mlir::IRMapping mapping;
    for (auto [operand, argument] : llvm::zip(part.getInputs(), part.getBody()->getArguments())) {
      mlir::Value& value = inner[operand];
      if (!value) {
        operands.push_back(operand);
        value = body->addArgument(operand.getType(), operand.getLoc());
      }
      mapping.map(argument, value);
    }
    for (mlir::Operation& op : part.getBody()->without_terminator()) builder.clone(op, mapping);
    for (auto [result, yielded] :
         llvm::zip(part.getResults(), part.getBody()->getTerminator()->getOperands())) {
      mlir::Value value = mapping.lookup(yielded);
      const auto is_second = [&](mlir::Operation* user) { return user == second_; };
      if (kind == ir::FusionKind::kStitch && llvm::any_of(result.getUsers(), is_second) &&
          !mlir::isa_and_nonnull<ir::ReduceOp, ir::StageOp>(value.getDefiningOp())) {
        value = ir::StageOp::create(builder, value.getLoc(), value.getType(), value);
      }
      inner[result] = value;
      if (!llvm::all_of(result.getUsers(), is_second)) {
        replaced_.push_back(result);
        results.push_back(value);
      }
    }
  }
  ir::YieldOp::create(builder, first_.getLoc(), results);
  builder.clearInsertionPoint();
  merged_ = ir::FusionOp::create(builder, first_.getLoc(), mlir::ValueRange(results).getTypes(),
                                 kind, operands);
  merged_->getBodyRegion().push_back(body.release());
}

ir::FusionOp Merge::Commit(Proofs& proofs) && {
  ir::FusionOp merged = merged_.release();
  second_->getBlock()->getOperations().insert(second_->getIterator(), merged);
  for (mlir::Operation* dependent : dependents_) dependent->moveBefore(second_);
  for (auto [old, result] : llvm::zip(replaced_, merged.getResults())) {
    old.replaceAllUsesWith(result);
  }
  proofs.Replace({first_, second_}, merged, std::move(proof_));
  second_.erase();
  first_.erase();
  return merged;
}

}  // namespace pliant::fusion
