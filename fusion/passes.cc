#include "fusion/passes.h"

#include "fusion/greedy.h"
#include "fusion/grouping.h"
#include "fusion/rules.h"
#include "ir/shape_facts.h"
#include "mlir/Pass/PassRegistry.h"

namespace pliant::fusion {
namespace {

void LeaveUnfused(ir::ModelOp model, const ir::ShapeFacts& facts, Proofs& /*proofs*/) {
  FormGroups(model, facts, /*inline_producers=*/false);
}

void FuseElementwise(ir::ModelOp model, const ir::ShapeFacts& facts, Proofs& proofs) {
  FormGroups(model, facts, /*inline_producers=*/true);
  MergeGreedily(model, facts, Consumers, ShareLoop, proofs);
  MergeGreedily(model, facts, Siblings, ShareLoop, proofs);
}

void FuseCompute(ir::ModelOp model, const ir::ShapeFacts& facts, Proofs& proofs) {
  MergeGreedily(model, facts, Consumers, TakeEpilogue, proofs);
  MergeGreedily(model, facts, Followers, CombineMatmuls, proofs);
}

void FuseStitch(ir::ModelOp model, const ir::ShapeFacts& facts, Proofs& proofs) {
  MergeGreedily(model, facts, ConsumersAndProducers, Stitch, proofs);
  MergeGreedily(model, facts, Siblings, Stitch, proofs);
}

void PrintRefusals(ir::ModelOp model, const ir::ShapeFacts& /*facts*/, Proofs& /*proofs*/) {
  for (Explanation& explanation : Explain(model, Level::kStitch)) {
    mlir::emitRemark(explanation.consumer.getLoc())
        << "not fused with the " << ir::stringifyFusionKind(explanation.producer.getKind())
        << " before it: " << explanation.reason;
  }
}

struct PassInfo {
  const char* name;
  const char* description;
  void (*run)(ir::ModelOp, const ir::ShapeFacts&, Proofs&);
};

// The first four are in the order of Level.
constexpr PassInfo kPasses[] = {
    {"fuse-none", "Give each primitive its own kernel", LeaveUnfused},
    {"fuse-elementwise", "Join maps and index ops to their consumers", FuseElementwise},
    {"fuse-compute", "Give matmuls epilogues, and combine matmuls", FuseCompute},
    {"fuse-stitch", "Stitch groups that work on the same rows", FuseStitch},
    {"print-fusion-refusals", "Say why neighbouring kernels stay apart", PrintRefusals}};

class FusionPass : public mlir::PassWrapper<FusionPass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FusionPass)

  FusionPass(const PassInfo& info, Proofs* proofs) : info_(info), proofs_(proofs) {}

  llvm::StringRef getName() const override { return info_.name; }
  llvm::StringRef getArgument() const override { return info_.name; }
  llvm::StringRef getDescription() const override { return info_.description; }
  void runOnOperation() override {
    Proofs unwanted;
    info_.run(getOperation(), ir::ShapeFacts(getOperation()),
              proofs_ != nullptr ? *proofs_ : unwanted);
  }

 private:
  const PassInfo& info_;
  Proofs* proofs_;
};

std::string ReasonApart(ir::FusionOp producer, ir::FusionOp consumer, Level level,
                        const shape::ConstraintGraph& facts) {
  if (level == Level::kNone) return "fusion is turned off";
  Rule rule = Stitch;
  if (consumer.getKind() == ir::FusionKind::kLoop) {
    if (producer.getKind() == ir::FusionKind::kLoop) rule = ShareLoop;
    if (producer.getKind() == ir::FusionKind::kMatmul) rule = TakeEpilogue;
  }
  const absl::StatusOr<Merge> merge = rule(producer, consumer, facts);
  if (!merge.ok()) return std::string(merge.status().message());
  if (rule == TakeEpilogue && level < Level::kCompute) return "it takes --fusion compute";
  if (rule == Stitch && level < Level::kStitch) return "it takes --fusion stitch";
  return "what stood in the way was merged only after they were tried";
}

}  // namespace

std::unique_ptr<mlir::Pass> CreatePass(Level stage, Proofs* proofs) {
  return std::make_unique<FusionPass>(kPasses[static_cast<int>(stage)], proofs);
}

std::vector<Explanation> Explain(ir::ModelOp model, Level level) {
  const ir::ShapeFacts facts(model);
  std::vector<ir::FusionOp> fusions;
  model.walk([&](ir::FusionOp fusion) { fusions.push_back(fusion); });
  std::vector<Explanation> explanations;
  for (ir::FusionOp producer : fusions) {
    const shape::ConstraintGraph& scope = facts.At(producer);
    for (ir::FusionOp consumer : Consumers(producer, scope)) {
      explanations.push_back({producer, consumer, ReasonApart(producer, consumer, level, scope)});
    }
  }
  return explanations;
}

void RegisterPasses() {
  for (const PassInfo& info : kPasses) {
    mlir::registerPass([&info] { return std::make_unique<FusionPass>(info, nullptr); });
  }
}

}  // namespace pliant::fusion
