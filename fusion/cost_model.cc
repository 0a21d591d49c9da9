#include "fusion/cost_model.h"

#include "ir/panels.h"
#include "ir/widening.h"

namespace pliant::fusion {
namespace {

constexpr int64_t kMostRecomputedInstructions = 16;
// Above any head size in use.
constexpr int64_t kWidestStitchedOperand = 512;
constexpr int64_t kMostElementsForOneThread = 4096;

// Whether `op` repeats its operand more often the larger the shapes are.
bool Expands(mlir::Operation* op) {
  if (auto window = mlir::dyn_cast<ir::WindowOp>(op))
    return !window.getType().dim(window.getAxis() + 1).constant();
  auto broadcast = mlir::dyn_cast<ir::BroadcastOp>(op);
  return broadcast &&
         llvm::any_of(
             llvm::zip(ir::DimsOf(broadcast.getInput()), ir::DimsOf(broadcast)),
             [](auto dims) { return std::get<0>(dims).Is(1) && !std::get<1>(dims).Is(1); });
}

// Such as a scale for each column.
bool IsConstantVector(mlir::Value value) {
  return value.getDefiningOp<ir::ConstantOp>() &&
         llvm::count_if(ir::DimsOf(value), [](shape::Expr dim) { return !dim.Is(1); }) <= 1;
}

}  // namespace

int64_t InstructionCount(mlir::Operation* op) {
  auto primitive = mlir::dyn_cast<ir::Primitive>(op);
  return primitive ? primitive.InstructionCount() : 0;
}

bool IsFree(mlir::Operation* op) {
  if (mlir::isa_and_nonnull<ir::ConstantOp>(op)) return ir::SplatOf(op->getResult(0)) != nullptr;
  return ir::IsSource(op) || ir::IsView(op);
}

bool MultipliesByWeights(ir::MatmulOp matmul) {
  const std::optional<std::vector<int64_t>> dims = ir::TypeOf(matmul.getRhs()).staticDims();
  if (!dims || dims->size() != 2) return false;
  mlir::Value source = matmul.getRhs();
  while (ir::IsView(source.getDefiningOp()) || ir::IsWidening(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(source)) {
    if (auto fusion = matmul->getParentOfType<ir::FusionOp>())
      source = fusion.getInputs()[argument.getArgNumber()];
  }
  const int64_t rows = dims->front();
  const int64_t columns = dims->back();
  return source.getDefiningOp<ir::ConstantOp>() && rows * columns > 1 &&
         ir::FillsPanels(ir::DTypeOf(source), rows, columns);
}

void RecomputeCosts::Add(mlir::Operation* op) {
  if (!IsFree(op) && !ir::IsPointwise(op)) return;
  int64_t cost = InstructionCount(op);
  for (mlir::Value operand : op->getOperands()) {
    const auto known = costs_.find(operand.getDefiningOp());
    if (known != costs_.end()) {
      cost += known->second;
    } else if (ir::IsPointwise(op) && IsConstantVector(operand)) {
      ++cost;
    } else if (!Expands(op)) {
      return;
    }
  }
  if (cost <= kMostRecomputedInstructions) costs_[op] = cost;
}

bool IsWorthSharing(mlir::Value operand, ir::FusionOp reader, const shape::ConstraintGraph& facts) {
  if (operand.getDefiningOp<ir::ConstantOp>()) return false;
  const auto is_as_large = [&](mlir::Value value) {
    return facts.SameElementCount(ir::DimsOf(operand), ir::DimsOf(value));
  };
  for (auto reduce : reader.getBody()->getOps<ir::ReduceOp>()) {
    if (is_as_large(reduce.getInput())) return true;
  }
  return llvm::any_of(reader.getResults(), is_as_large);
}

absl::Status CheckWorthStitching(ir::MatmulOp matmul, const shape::ConstraintGraph& facts) {
  if (MultipliesByWeights(matmul)) {
    return absl::FailedPreconditionError(
        "a matmul by weights is faster divided by columns, so that each weight is read once");
  }
  const llvm::ArrayRef<shape::Expr> dims = ir::DimsOf(matmul.getRhs());
  const bool batched = dims.size() > 2;
  for (shape::Expr dim : dims.take_back(2)) {
    const shape::Range range = facts.RangeOf(dim);
    if ((batched ? range.min : range.max) <= kWidestStitchedOperand) return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "the matmul's right operand may be too large for each thread to keep");
}

absl::Status CheckWorthOneRow(ir::FusionOp stitch, const shape::ConstraintGraph& facts) {
  for (mlir::Value result : stitch.getResults()) {
    const auto goes_over = [&](ir::ReduceOp reduce) {
      return facts.SameElementCount(ir::DimsOf(result), ir::DimsOf(reduce.getInput()));
    };
    if (facts.RangeOf(ir::TypeOf(result).elementCount()).max > kMostElementsForOneThread &&
        llvm::none_of(stitch.getBody()->getOps<ir::ReduceOp>(), goes_over)) {
      return absl::FailedPreconditionError(
          "the reduction has one row, and the loop is over other elements");
    }
  }
  return absl::OkStatus();
}

}  // namespace pliant::fusion
