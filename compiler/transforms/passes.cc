#include "compiler/transforms/passes.h"

#include "compiler/transforms/lower_precision.h"
#include "compiler/transforms/state.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "shape_analysis/status.h"

namespace pliant::transforms {
namespace {

// Two or three rounds settle a transformer. Stopping early only leaves work for run time.
constexpr int kMostRounds = 16;

struct Transform {
  const char* name;
  const char* description;
  void (*run)(ir::ModelOp);
};

constexpr Transform kTransforms[] = {
    {"keep-state", "Find the outputs that extend or replace an input, and let caches grow in place",
     KeepState},
    {"keep-dense-state", "The same, but each cache is copied", KeepDenseState},
    {"read-caches-narrow", "Multiply by a 16-bit cache without a wide copy", ReadCachesNarrow},
    {"widen-halves", "Keep 16-bit floats in f32 between operators", WidenHalves},
    {"widen-halves-outside-matmuls", "The same, but round the operands of matmuls",
     WidenHalvesOutsideMatmuls},
    {"refine-shapes", "Simplify dims by the facts that hold for a whole call", RefineShapes},
    {"fold-constants", "Compute what depends only on constants", FoldConstants},
    {"simplify-algebra", "Apply identities, and sink broadcasts and scales", SimplifyAlgebra},
    {"sink-transposes", "Move transposes down to their inverses", SinkTransposes},
    {"remove-dead-code", "Remove primitives whose results are not used", RemoveDeadCode},
    {"relax-arithmetic", "Mark the float maps that may take a cheaper form", RelaxArithmetic},
    {"pack-weights", "Ask for the panel layout for constant matmul operands", PackWeights},
    {"pack-wide-weights", "The same, but widen narrow weights to f32 first", PackWideWeights},
    {"unpack-weights", "Ask for the plain layout for every constant", UnpackWeights},
    {"print-shape-facts", "Print the facts of each scope", PrintShapeFacts},
};

class TransformPass : public mlir::PassWrapper<TransformPass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TransformPass)

  explicit TransformPass(const Transform& transform) : transform_(transform) {}

  llvm::StringRef getName() const override { return transform_.name; }
  llvm::StringRef getArgument() const override { return transform_.name; }
  llvm::StringRef getDescription() const override { return transform_.description; }
  void runOnOperation() override { transform_.run(getOperation()); }

 private:
  Transform transform_;
};

// A fresh allowance in each round would let the constants multiply from one round to the next.
class FoldingRoundPass
    : public mlir::PassWrapper<FoldingRoundPass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FoldingRoundPass)

  llvm::StringRef getArgument() const override { return "fold-constants"; }
  void runOnOperation() override {
    if (model_ != getOperation()) allowance_ = FoldingAllowance(getOperation());
    model_ = getOperation();
    FoldConstantsWithin(model_, allowance_);
  }

 private:
  ir::ModelOp model_;
  int64_t allowance_ = 0;
};

class RewritePass : public mlir::PassWrapper<RewritePass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RewritePass)

  RewritePass(const char* name, const char* description, std::function<bool(ir::ModelOp)> rewrite)
      : name_(name), description_(description), rewrite_(std::move(rewrite)) {}

  llvm::StringRef getName() const override { return name_; }
  llvm::StringRef getArgument() const override { return name_; }
  llvm::StringRef getDescription() const override { return description_; }
  void runOnOperation() override {
    if (!rewrite_(getOperation())) return;
    mlir::OpPassManager clean_up(ir::ModelOp::getOperationName());
    clean_up.addPass(CreateSimplifyPass());
    if (mlir::failed(runPipeline(clean_up, getOperation()))) signalPassFailure();
  }

 private:
  const char* name_;
  const char* description_;
  std::function<bool(ir::ModelOp)> rewrite_;
};

void AddSimplifyRound(mlir::OpPassManager& round) {
  round.addPass(AsPass(RefineShapes));
  round.addPass(std::make_unique<FoldingRoundPass>());
  round.addPass(mlir::createCSEPass());
  round.addPass(AsPass(RemoveDeadCode));
  round.addPass(AsPass(SinkTransposes));
  round.addPass(AsPass(SimplifyAlgebra));
}

}  // namespace

std::unique_ptr<mlir::Pass> AsPass(void (*transform)(ir::ModelOp)) {
  for (const Transform& listed : kTransforms) {
    if (listed.run == transform) return std::make_unique<TransformPass>(listed);
  }
  PLIANT_BUG("this transform has no name");
}

std::unique_ptr<mlir::Pass> CreateSimplifyPass() {
  return mlir::createCompositeFixedPointPass("simplify", AddSimplifyRound, kMostRounds);
}

std::unique_ptr<mlir::Pass> CreateRewritePass(const char* name, const char* description,
                                              std::function<bool(ir::ModelOp)> rewrite) {
  return std::make_unique<RewritePass>(name, description, std::move(rewrite));
}

std::unique_ptr<mlir::Pass> CreateHoistSlicesPass() {
  return CreateRewritePass("hoist-slices", "Compute only the rows that a slice keeps", HoistSlices);
}

std::unique_ptr<mlir::Pass> CreateOfferLastPositionPass() {
  return CreateRewritePass("offer-last-position", "Let a call ask for its last position alone",
                           OfferLastPosition);
}

std::unique_ptr<mlir::Pass> CreateKeepChannelsFirstPass() {
  return CreateRewritePass("keep-channels-first", "Slide windows in place between two transposes",
                           SinkTransposesThroughWindows);
}

std::unique_ptr<mlir::Pass> CreateTabulateDiagonalsPass() {
  return CreateRewritePass("tabulate-diagonals", "Compute a position bias once for each distance",
                           TabulateDiagonals);
}

std::unique_ptr<mlir::Pass> CreateAbsorbDequantizationPass() {
  return CreateRewritePass("absorb-dequantization", "Multiply quantised values as integers",
                           AbsorbDequantization);
}

void RegisterPasses() {
  mlir::registerPass(CreateAbsorbDequantizationPass);
  mlir::registerPass([] { return CreateLowerPrecisionPass({}); });
  mlir::registerPass(CreateHoistSlicesPass);
  mlir::registerPass(CreateOfferLastPositionPass);
  mlir::registerPass(CreateKeepChannelsFirstPass);
  mlir::registerPass(CreateTabulateDiagonalsPass);

  for (const Transform& transform : kTransforms) {
    mlir::registerPass([&transform] { return AsPass(transform.run); });
  }
  mlir::registerPass([] { return mlir::createCSEPass(); });
  mlir::PassPipelineRegistration<>(
      "simplify", "Refine, fold, merge and clean up until nothing changes",
      [](mlir::OpPassManager& passes) {
        const bool on_model = passes.getOpAnchorName() == ir::ModelOp::getOperationName();
        (on_model ? passes : passes.nest<ir::ModelOp>()).addPass(CreateSimplifyPass());
      });
}

}  // namespace pliant::transforms
