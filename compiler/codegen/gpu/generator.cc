#include "compiler/codegen/gpu/generator.h"

#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/codegen/generation_limits.h"
#include "compiler/codegen/gpu/variants.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

using shape::ConstraintGraph;
using shape::Expr;
using Versions = std::vector<Version>;

Expr AllOf(llvm::ArrayRef<Expr> conditions, const ConstraintGraph& facts) {
  Expr all = facts.context().Constant(1);
  for (Expr condition : conditions) {
    if (!condition || facts.Proves(condition)) continue;
    if (facts.Refutes(condition)) return facts.context().Constant(0);
    all = shape::And(all, facts.Simplify(condition));
  }
  return all;
}

const char* WhyOnHost(mlir::Operation* library_op) {
  if (mlir::isa<ir::AppendOp>(library_op)) return "there is no GPU kernel that appends in place";
  if (mlir::isa<ir::ArgSortOp>(library_op)) return "there is no GPU kernel that sorts";
  if (mlir::isa<ir::ScatterOp>(library_op))
    return "there is no GPU kernel that combines as it scatters";
  return "there is no GPU kernel that lists the positions of true values";
}

// A fusion outside the model, with the operands of `op` and a copy of it.
mlir::OwningOpRef<ir::FusionOp> FusionOfOne(mlir::Operation* op) {
  mlir::OpBuilder builder(op->getContext());
  auto fusion = ir::FusionOp::create(builder, op->getLoc(), op->getResultTypes(),
                                     ir::FusionKind::kLoop, op->getOperands());
  mlir::Block* body = builder.createBlock(&fusion.getBodyRegion());
  mlir::Operation* copy = builder.clone(*op);
  for (mlir::OpOperand& operand : copy->getOpOperands()) {
    operand.set(body->addArgument(operand.get().getType(), op->getLoc()));
  }
  ir::YieldOp::create(builder, op->getLoc(), copy->getResults());
  return fusion;
}

// The versions of one fusion.
class VersionList {
 public:
  VersionList(KernelModule& module, ir::FusionOp fusion, const ConstraintGraph& facts,
              const DeviceSymbols& device)
      : module_(module), fusion_(fusion), facts_(facts), device_(device) {}

  // Variants have 32-bit indices, up to the first that suits every shape and device. That one has
  // 64-bit indices too, unless 32 always do.
  absl::StatusOr<Versions> Of(llvm::ArrayRef<Variant> variants, bool specialize) && {
    Variant general = variants.back();
    for (const Variant& variant : specialize ? variants : llvm::ArrayRef<Variant>()) {
      const Expr applies = AllOf({variant.guard, variant.preference}, facts_);
      if (applies.Is(0)) continue;
      PLIANT_ASSIGN_OR_RETURN(const bool always_fits, Add(variant, /*narrow=*/true));
      if (!applies.Is(1) || !always_fits) continue;
      if (versions_.back().guard.Is(1)) return std::move(versions_);
      general = variant;
      break;
    }
    general.name += ", 64-bit indices";
    PLIANT_RETURN_IF_ERROR(Add(general, /*narrow=*/false).status());
    return std::move(versions_);
  }

 private:
  // Returns whether it added a version that every device has the shared memory for.
  absl::StatusOr<bool> Add(const Variant& variant, bool narrow) {
    ConstraintGraph assumed = facts_;
    if (variant.uses_guard && !assumed.Require(variant.guard, variant.name).ok()) return false;
    VersionBuilder builder(module_, fusion_, assumed, narrow);
    variant.schedule(builder);
    PLIANT_RETURN_IF_ERROR(builder.status());

    if (narrow && !builder.no_broadcast().empty() && !variant.name.ends_with(kNoBroadcast)) {
      Variant direct = variant;
      direct.name += kNoBroadcast;
      direct.guard = shape::And(variant.guard, AllOf(builder.no_broadcast(), facts_));
      PLIANT_RETURN_IF_ERROR(Add(direct, narrow).status());
    }
    shape::Dims conditions;
    for (const Launch& launch : builder.launches()) {
      if (facts_.Proves(shape::LessEqual(launch.scratch_bytes, PLIANT_GPU_SCRATCH_BYTES))) continue;
      conditions.push_back(shape::LessEqual(launch.scratch_bytes, device_.scratch_bytes));
    }
    const bool always_fits = conditions.empty();
    llvm::append_range(conditions, builder.needs());
    conditions.push_back(variant.guard);
    const Expr guard = AllOf(conditions, facts_);
    if (guard.Is(0)) return false;
    versions_.push_back({variant.name, guard, AllOf(variant.preference, facts_),
                         builder.workspace().bytes(), std::move(builder.launches())});
    return always_fits;
  }

  static constexpr const char* kNoBroadcast = ", no broadcast";

  KernelModule& module_;
  ir::FusionOp fusion_;
  const ConstraintGraph& facts_;
  const DeviceSymbols& device_;
  Versions versions_;
};

class GpuGenerator : public Generator {
 public:
  GpuGenerator(mlir::MLIRContext& context, Target target, GeneratorOptions options)
      : target_(target), options_(std::move(options)), module_(context) {
    const auto symbol = [&](const char* name) {
      return ir::ExprsOf(&context).Fresh(shape::SymbolKind::kDim, name);
    };
    device_ = {symbol("device_units"), symbol("device_scratch"), symbol("device_matmul")};
  }

  const DeviceSymbols* device_symbols() const override { return &device_; }

  absl::StatusOr<Versions> Generate(ir::FusionOp fusion, const ConstraintGraph& facts) override {
    if (!status_.ok()) return Versions();
    const std::vector<Precision> precisions = PrecisionsOf(fusion);
    const size_t body = fusions_.Insert(fusion.getBodyRegion()).first;
    const auto [entry, is_new] =
        generated_.try_emplace({body, fusion.getKind(), precisions, &facts});
    if (!is_new) return entry->second;
    const int64_t before = shape::StepsTaken(facts.context());
    entry->second = VersionList(module_, fusion, facts, device_)
                        .Of(VariantsOf(fusion, facts, device_, precisions), options_.versions);
    steps_ += shape::StepsTaken(facts.context()) - before;
    status_ = CheckGenerationLimits(module_.exported_ops, steps_, fusion);
    return entry->second;
  }

  absl::StatusOr<Versions> GenerateLibraryOp(mlir::Operation* op,
                                             const ConstraintGraph& facts) override {
    auto scatter = mlir::dyn_cast<ir::ScatterOp>(op);
    if (!scatter || scatter.getCombine()) return absl::UnimplementedError(WhyOnHost(op));
    const mlir::OwningOpRef<ir::FusionOp> fusion = FusionOfOne(op);
    return VersionList(module_, *fusion, facts, device_)
        .Of(VariantsOf(*fusion, facts, device_, {}), /*specialize=*/true);
  }

  absl::StatusOr<proto::Code> Finish() override {
    PLIANT_RETURN_IF_ERROR(status_);
    PLIANT_ASSIGN_OR_RETURN(proto::Code code, CompileToDeviceCode(*module_.op, target_, options_));
    for (const std::string& function : module_.exported) code.add_functions(function);
    return code;
  }

 private:
  std::vector<Precision> PrecisionsOf(ir::FusionOp fusion) const {
    std::vector<Precision> precisions;
    if (target_ != Target::kCuda || fusion.getKind() != ir::FusionKind::kMatmul) return precisions;
    for (auto matmul : fusion.getBody()->getOps<ir::MatmulOp>()) {
      precisions.push_back(
          PrecisionOf(matmul, options_.allow_tf32 ? Precision::kTf32 : Precision::kF32));
    }
    return precisions;
  }

  Target target_;
  GeneratorOptions options_;
  KernelModule module_;
  DeviceSymbols device_;
  RegionSet fusions_;
  int64_t steps_ = 0;
  absl::Status status_;
  std::map<std::tuple<size_t, ir::FusionKind, std::vector<Precision>, const ConstraintGraph*>,
           absl::StatusOr<Versions>>
      generated_;
};

}  // namespace

std::unique_ptr<Generator> CreateGenerator(mlir::MLIRContext& context, Target target,
                                           const GeneratorOptions& options) {
  return std::make_unique<GpuGenerator>(context, target, options);
}

}  // namespace pliant::codegen::gpu
