#include "fusion/greedy.h"

#include <utility>

#include "fusion/cost_model.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::fusion {
namespace {

using ir::FusionOp;

// Looking no further keeps fusion linear in the model's size, and buffers' lives short.
constexpr size_t kFollowersTried = 12;

bool IsFedByMatmul(FusionOp fusion) {
  return fusion.getKind() == ir::FusionKind::kLoop &&
         llvm::any_of(fusion.getInputs(), [](mlir::Value operand) {
           auto producer = operand.getDefiningOp<FusionOp>();
           return producer && producer.getKind() == ir::FusionKind::kMatmul;
         });
}

// The merged fusion, or null if the rule refuses every neighbour. `pending` loses the partner.
FusionOp MergeOnce(FusionOp fusion, const shape::ConstraintGraph& facts, Neighbours neighbours,
                   Rule rule, Proofs& proofs, llvm::DenseSet<mlir::Operation*>& pending) {
  for (FusionOp other : neighbours(fusion, facts)) {
    const bool before = other->isBeforeInBlock(fusion);
    absl::StatusOr<Merge> merge = rule(before ? other : fusion, before ? fusion : other, facts);
    if (!merge.ok()) continue;
    pending.erase(other);
    return std::move(*merge).Commit(proofs);
  }
  return {};
}

}  // namespace

std::vector<FusionOp> Consumers(FusionOp fusion, const shape::ConstraintGraph& /*facts*/) {
  llvm::SetVector<FusionOp, std::vector<FusionOp>> found;
  for (mlir::Operation* user : fusion->getUsers()) {
    auto consumer = mlir::dyn_cast<FusionOp>(user);
    if (consumer && user->getBlock() == fusion->getBlock()) found.insert(consumer);
  }
  std::vector<FusionOp> consumers = found.takeVector();
  llvm::sort(consumers, [](FusionOp a, FusionOp b) { return a->isBeforeInBlock(b); });
  return consumers;
}

std::vector<FusionOp> ConsumersAndProducers(FusionOp fusion, const shape::ConstraintGraph& facts) {
  std::vector<FusionOp> found = Consumers(fusion, facts);
  for (mlir::Value operand : fusion.getInputs()) {
    auto producer = operand.getDefiningOp<FusionOp>();
    if (producer && producer->getBlock() == fusion->getBlock() &&
        !llvm::is_contained(found, producer)) {
      found.push_back(producer);
    }
  }
  return found;
}

std::vector<FusionOp> Siblings(FusionOp fusion, const shape::ConstraintGraph& facts) {
  if (IsFedByMatmul(fusion)) return {};
  std::vector<FusionOp> found = Followers(fusion, facts);
  llvm::erase_if(found, [&](FusionOp other) {
    return IsFedByMatmul(other) || llvm::none_of(fusion.getInputs(), [&](mlir::Value operand) {
             return llvm::is_contained(other.getInputs(), operand) &&
                    IsWorthSharing(operand, fusion, facts) && IsWorthSharing(operand, other, facts);
           });
  });
  return found;
}

std::vector<FusionOp> Followers(FusionOp fusion, const shape::ConstraintGraph& /*facts*/) {
  std::vector<FusionOp> found;
  for (mlir::Operation* op = fusion->getNextNode();
       op != nullptr && !ir::EndsSegment(op) && found.size() < kFollowersTried;
       op = op->getNextNode()) {
    if (auto follower = mlir::dyn_cast<FusionOp>(op)) found.push_back(follower);
  }
  return found;
}

void MergeGreedily(ir::ModelOp model, const ir::ShapeFacts& facts, Neighbours neighbours, Rule rule,
                   Proofs& proofs) {
  std::vector<FusionOp> fusions;
  model.walk([&](FusionOp fusion) { fusions.push_back(fusion); });
  llvm::DenseSet<mlir::Operation*> pending(fusions.begin(), fusions.end());
  for (FusionOp fusion : fusions) {
    if (!pending.erase(fusion)) continue;
    const shape::ConstraintGraph& scope = facts.At(fusion);
    while (fusion) fusion = MergeOnce(fusion, scope, neighbours, rule, proofs, pending);
  }
}

}  // namespace pliant::fusion
