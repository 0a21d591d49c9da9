#include "fusion/passes.h"

#include "fusion/greedy.h"
#include "fusion/grouping.h"
#include "fusion/rules.h"
#include "ir/shape_facts.h"
#include "mlir/Pass/PassRegistry.h"

namespace pliant::fusion {
namespace {

void LeaveUnfused(ir::ModelOp model, const ir::ShapeFacts& facts) {
  FormGroups(model, facts, /*inline_producers=*/false);
}

void FuseElementwise(ir::ModelOp model, const ir::ShapeFacts& facts) {
  FormGroups(model, facts, /*inline_producers=*/true);
  MergeGreedily(model, facts, Consumers, ShareLoop);
  MergeGreedily(model, facts, Siblings, ShareLoop);
}

void FuseCompute(ir::ModelOp model, const ir::ShapeFacts& facts) {
  MergeGreedily(model, facts, Consumers, TakeEpilogue);
  MergeGreedily(model, facts, Followers, CombineMatmuls);
}

void FuseStitch(ir::ModelOp model, const ir::ShapeFacts& facts) {
  MergeGreedily(model, facts, ConsumersAndProducers, Stitch);
  MergeGreedily(model, facts, Siblings, Stitch);
}

void PrintRefusals(ir::ModelOp model, const ir::ShapeFacts& /*facts*/) {
  for (Explanation& explanation : Explain(model, Level::kStitch)) {
    mlir::emitRemark(explanation.consumer.getLoc())
        << "not fused with the " << ir::stringifyFusionKind(explanation.producer.getKind())
        << " before it: " << explanation.reason;
  }
}

struct PassInfo {
  const char* name;
  const char* description;
  void (*run)(ir::ModelOp, const ir::ShapeFacts&);
};

constexpr PassInfo kUnfused = {"fuse-none", "Give each primitive its own kernel", LeaveUnfused};
constexpr PassInfo kElementwise = {"fuse-elementwise", "Join maps and index ops to their consumers",
                                   FuseElementwise};
constexpr PassInfo kCompute = {"fuse-compute", "Give matmuls epilogues, and combine matmuls",
                               FuseCompute};
constexpr PassInfo kStitch = {"fuse-stitch", "Stitch groups that work on the same rows",
                              FuseStitch};
constexpr PassInfo kRefusals = {"print-fusion-refusals", "Say why neighbouring kernels stay apart",
                                PrintRefusals};

template <const PassInfo& kInfo>
class FusionPass : public mlir::PassWrapper<FusionPass<kInfo>, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FusionPass)

  llvm::StringRef getName() const override { return kInfo.name; }
  llvm::StringRef getArgument() const override { return kInfo.name; }
  llvm::StringRef getDescription() const override { return kInfo.description; }
  void runOnOperation() override {
    kInfo.run(this->getOperation(), ir::ShapeFacts(this->getOperation()));
  }
};

template <const PassInfo& kInfo>
std::unique_ptr<mlir::Pass> Create() {
  return std::make_unique<FusionPass<kInfo>>();
}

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

std::unique_ptr<mlir::Pass> CreateUnfusedPass() { return Create<kUnfused>(); }
std::unique_ptr<mlir::Pass> CreateElementwisePass() { return Create<kElementwise>(); }
std::unique_ptr<mlir::Pass> CreateComputePass() { return Create<kCompute>(); }
std::unique_ptr<mlir::Pass> CreateStitchPass() { return Create<kStitch>(); }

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
  for (auto create : {Create<kUnfused>, Create<kElementwise>, Create<kCompute>, Create<kStitch>,
                      Create<kRefusals>}) {
    mlir::registerPass(create);
  }
}

}  // namespace pliant::fusion
