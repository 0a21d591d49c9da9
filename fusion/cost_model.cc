#include "fusion/cost_model.h"

#include "ir/indexing.h"

namespace pliant::fusion {
namespace {

constexpr int64_t kMostRecomputedInstructions = 16;
// Above any head size in use.
constexpr int64_t kWidestStitchedOperand = 512;
constexpr int64_t kMostElementsForOneThread = 4096;

int64_t MapInstructionCount(ir::MapOp map) {
  using enum ir::MapKind;
  constexpr int64_t kPolynomial = 20;
  constexpr int64_t kLaneByLane = 200;
  const ir::MapKind kind = map.getKind();
  if (llvm::is_contained({kExp, kErf, kTanh, kSqrt}, kind)) return kPolynomial;
  const bool has_polynomial = kind >= kExp && kind < kTanh && ir::DTypeOf(map) != ir::DType::kF64;
  if (has_polynomial) return kPolynomial + kPolynomial / 2;
  if (kind == kDiv) return ir::IsFloat(ir::DTypeOf(map)) ? kPolynomial : kLaneByLane;
  if ((kind >= kExp && kind < kFloor) || llvm::is_contained({kRem, kMod, kPow}, kind)) {
    return kLaneByLane;
  }
  return 1;
}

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
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) return MapInstructionCount(map);
  if (mlir::isa<ir::GatherOp, ir::PadOp, ir::ConcatOp>(op)) return 4;
  return mlir::isa<ir::ReduceOp, ir::ScanOp, ir::StageOp>(op) ? 2 : 0;
}

void RecomputeCosts::Add(mlir::Operation* op) {
  const bool is_source = mlir::isa<ir::IotaOp, ir::DimOp>(op) ||
                         (mlir::isa<ir::ConstantOp>(op) && ir::SplatOf(op->getResult(0)));
  if (!is_source && !ir::IsView(op) && !mlir::isa<ir::MapOp>(op)) return;
  int64_t cost = InstructionCount(op);
  for (mlir::Value operand : op->getOperands()) {
    const auto known = costs_.find(operand.getDefiningOp());
    if (known != costs_.end()) {
      cost += known->second;
    } else if (mlir::isa<ir::MapOp>(op) && IsConstantVector(operand)) {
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
  if (matmul.getPacked()) {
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
