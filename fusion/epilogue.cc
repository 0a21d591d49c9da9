#include "fusion/epilogue.h"

#include <optional>

#include "fusion/reads.h"
#include "shape_analysis/status.h"

namespace pliant::fusion {
namespace {

// Follows the matmul's element forward through maps, reshapes and transposes, which are one to one.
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

}  // namespace pliant::fusion
