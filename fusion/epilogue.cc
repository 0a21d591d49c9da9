#include "fusion/epilogue.h"

#include <optional>

#include "fusion/cost_model.h"
#include "fusion/reads.h"
#include "llvm/ADT/DenseSet.h"
#include "shape_analysis/status.h"

namespace pliant::fusion {
namespace {

// Follows the matmul's element forward through the ops that are one to one.
std::optional<ir::Index> Follow(ir::MatmulOp matmul, mlir::Value value, const ir::Index& index,
                                const ir::Indexing& indexing) {
  llvm::DenseMap<mlir::Value, ir::Index> reached = {{matmul.getResult(), index}};
  for (mlir::Operation* op = matmul->getNextNode(); op != nullptr && !reached.contains(value);
       op = op->getNextNode()) {
    if (op->getNumResults() != 1) continue;
    for (mlir::Value operand : op->getOperands()) {
      const auto from = reached.find(operand);
      if (from == reached.end()) continue;
      if (auto next = indexing.ResultIndex(op, from->second)) reached[op->getResult(0)] = *next;
      break;
    }
  }
  const auto found = reached.find(value);
  return found == reached.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

absl::StatusOr<ir::MatmulOp> FindMatmulOf(mlir::Value value, ir::Indexing& indexing) {
  ir::MatmulOp matmul;
  const ir::Element any = {value, indexing.NewIndex(ir::DimsOf(value))};
  for (const ir::Element& read : ReadsToCompute(any, indexing).elements) {
    auto other = read.value.getDefiningOp<ir::MatmulOp>();
    if (other && matmul && other != matmul) {
      return absl::FailedPreconditionError("one value would need the accumulators of two matmuls");
    }
    if (other) matmul = other;
  }
  if (!matmul) return matmul;

  const ir::Index index = indexing.NewIndex(ir::DimsOf(matmul));
  const std::optional<ir::Index> target = Follow(matmul, value, index, indexing);
  if (!target) {
    return absl::FailedPreconditionError(
        "the product is sliced, gathered or may be broadcast, so its elements do not match the "
        "consumer's one for one");
  }
  for (const ir::Element& read : ReadsToCompute({value, *target}, indexing).elements) {
    if (read.value == matmul.getResult() && read.index != index) {
      return absl::FailedPreconditionError(
          "an element of the consumer is not proved to read just one element of the product");
    }
  }
  return matmul;
}

ir::Index EpilogueIndex(ir::MatmulOp matmul, mlir::Value value, const ir::Index& index,
                        const ir::Indexing& indexing) {
  std::optional<ir::Index> target = Follow(matmul, value, index, indexing);
  PLIANT_CHECK(target.has_value());
  return *std::move(target);
}

absl::StatusOr<std::vector<Section>> FindSections(ir::FusionOp fusion, ir::Indexing& indexing) {
  std::vector<Section> sections;
  for (auto matmul : fusion.getBody()->getOps<ir::MatmulOp>()) {
    for (mlir::Value operand : matmul->getOperands()) {
      const ir::Element any = {operand, indexing.NewIndex(ir::DimsOf(operand))};
      for (const ir::Element& read : ReadsToUse(any, indexing).elements) {
        if (read.value.getDefiningOp() != nullptr) {
          return absl::FailedPreconditionError("one matmul reads the other's product");
        }
      }
    }
    sections.push_back({matmul, {}});
  }
  for (mlir::Value result : fusion.getBody()->getTerminator()->getOperands()) {
    PLIANT_ASSIGN_OR_RETURN(const ir::MatmulOp matmul, FindMatmulOf(result, indexing));
    if (!matmul) return absl::FailedPreconditionError("a result does not come from the product");
    llvm::find_if(sections, [&](const Section& section) {
      return section.matmul == matmul;
    })->values.push_back(result);
  }
  return sections;
}

bool Scatters(const Section& section, ir::Indexing& indexing) {
  constexpr int64_t kShortestSide = 8;
  ir::MatmulOp matmul = section.matmul;
  if (!MultipliesByWeights(matmul)) return false;
  const llvm::ArrayRef<shape::Expr> dims = ir::DimsOf(matmul);
  if (llvm::any_of(dims.take_back(2), [&](shape::Expr dim) {
        return indexing.facts().RangeOf(dim).max < kShortestSide;
      }))
    return false;
  return llvm::any_of(section.values, [&](mlir::Value value) {
    ir::Index index(dims.size(), indexing.Constant(0));
    index.back() = indexing.Constant(1);
    const shape::Expr step =
        indexing.Flatten({value, EpilogueIndex(section.matmul, value, index, indexing)});
    return indexing.facts().RangeOf(step).max >= kShortestSide;
  });
}

ir::ReduceOp FindWindowReduction(ir::FusionOp fusion) {
  llvm::DenseSet<mlir::Value> from_windows;
  for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
    const bool follows =
        llvm::any_of(op.getOperands(), [&](mlir::Value x) { return from_windows.contains(x); });
    if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op); reduce && follows) return reduce;
    if (mlir::isa<ir::WindowOp>(op) ||
        (follows && (ir::IsPointwise(&op) || mlir::isa<ir::ReshapeOp, ir::BroadcastOp>(op))))
      from_windows.insert(op.getResult(0));
  }
  return {};
}

bool HasOnlyEpilogue(ir::FusionOp fusion, ir::ReduceOp reduce) {
  llvm::DenseSet<mlir::Value> epilogue = {reduce.getResult()};
  const auto is_in = [&](mlir::Value value) { return epilogue.contains(value); };
  for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
    if (llvm::any_of(op.getOperands(), is_in)) {
      if (!ir::IsPointwise(&op) && !mlir::isa<ir::ReshapeOp, ir::StageOp>(op)) return false;
      epilogue.insert(op.getResult(0));
    } else if (&op != reduce.getOperation() && ir::IsScheduled(&op)) {
      return false;
    }
  }
  return llvm::all_of(fusion.getBody()->getTerminator()->getOperands(), is_in);
}

}  // namespace pliant::fusion
