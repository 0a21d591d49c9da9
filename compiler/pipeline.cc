#include "compiler/pipeline.h"

#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/cpu/generator.h"
#include "compiler/codegen/gpu/generator.h"
#include "compiler/dump_folder.h"
#include "compiler/padding/pass.h"
#include "compiler/plan/kernels.h"
#include "compiler/plan/planner.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/precision/lower_precision.h"
#include "compiler/transforms/state/state.h"
#include "fusion/passes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

using codegen::cpu::Target;
using Generators = std::vector<std::unique_ptr<codegen::Generator>>;

struct Stage {
  std::string name;
  std::unique_ptr<mlir::Pass> pass;
};

transforms::Lowering LoweringFor(Precision precision, llvm::ArrayRef<const Target*> targets) {
  return {.precision = precision == Precision::kInt8   ? ir::Precision::kInt8
                       : precision == Precision::kBF16 ? ir::Precision::kBF16
                                                       : ir::Precision::kFull,
          .multiplies_bf16 = llvm::any_of(
              targets, [](const Target* target) { return target->multiplies_bf16(); })};
}

std::vector<Stage> Pipeline(const CompileOptions& options, llvm::ArrayRef<const Target*> targets,
                            padding::Outcome& padding) {
  const FusionLevel level = options.fusion;
  std::vector<Stage> stages;
  const bool on_cpu = options.target == DeviceKind::kCpu;
  stages.push_back({"keep-state", transforms::AsPass(on_cpu ? transforms::KeepState
                                                            : transforms::KeepDenseState)});
  const auto widen = on_cpu ? transforms::WidenHalves : transforms::WidenHalvesOutsideMatmuls;
  stages.push_back({"widen-halves", transforms::AsPass(widen)});
  stages.push_back({"simplify", transforms::CreateSimplifyPass()});
  stages.push_back({"hoist-slices", transforms::AsPass(transforms::HoistSlices)});
  if (options.skip_padding != SkipPadding::kNever) {
    const padding::Request request = {
        .packs = options.target == DeviceKind::kCpu && options.versions,
        .zeroes_rows = options.skip_padding == SkipPadding::kAlways};
    stages.push_back({"skip-padding", padding::CreateSkipPaddingPass(request, &padding)});
  }
  stages.push_back({"offer-last-position", transforms::AsPass(transforms::OfferLastPosition)});
  stages.push_back({"absorb-dequantization", transforms::AsPass(transforms::AbsorbDequantization)});
  if (on_cpu) {
    stages.push_back(
        {"keep-channels-first", transforms::AsPass(transforms::SinkTransposesThroughWindows)});
    stages.push_back({"tabulate-diagonals", transforms::AsPass(transforms::TabulateDiagonals)});
    stages.push_back({"read-caches-narrow", transforms::AsPass(transforms::ReadCachesNarrow)});
  }
  stages.push_back({"relax-arithmetic", transforms::AsPass(transforms::RelaxArithmetic)});
  if (on_cpu) {
    const transforms::Lowering lowering = LoweringFor(options.precision, targets);
    stages.push_back({"lower-precision", transforms::CreateLowerPrecisionPass(lowering)});
  }
  const auto pack = on_cpu ? transforms::PackWeights : transforms::WidenWeights;
  stages.push_back({"pack-weights", transforms::AsPass(pack)});
  if (level == FusionLevel::kNone) stages.push_back({"fuse-none", fusion::CreateUnfusedPass()});
  if (level >= FusionLevel::kElementwise) {
    stages.push_back({"fuse-elementwise", fusion::CreateElementwisePass()});
  }
  if (level >= FusionLevel::kCompute)
    stages.push_back({"fuse-compute", fusion::CreateComputePass()});
  if (level >= FusionLevel::kStitch) stages.push_back({"fuse-stitch", fusion::CreateStitchPass()});
  return stages;
}

// The importer refuses what is wrong with a model, so any later complaint is about Pliant itself.
absl::Status RunPipeline(ir::ModelOp model, const CompileOptions& options,
                         llvm::ArrayRef<const Target*> targets, DumpFolder& dump) {
  std::string complaints;
  const mlir::ScopedDiagnosticHandler handler(model.getContext(), [&](mlir::Diagnostic& note) {
    if (note.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    llvm::raw_string_ostream(complaints) << "\n  " << note.getLocation() << ": " << note.str();
  });
  const auto finish = [&](const std::string& stage, mlir::LogicalResult result) {
    dump.WriteModel(stage, model);
    if (mlir::succeeded(result)) return dump.status();
    return absl::InternalError(
        absl::StrCat("this is a bug in Pliant: the stage '", stage, "' failed", complaints));
  };
  PLIANT_RETURN_IF_ERROR(finish("import", mlir::verify(model)));
  padding::Outcome padding = {.explanation = "Padding is computed: skipping it is turned off"};
  for (Stage& stage : Pipeline(options, targets, padding)) {
    if (options.progress) options.progress(stage.name);
    auto passes = mlir::PassManager::on<ir::ModelOp>(model.getContext());
    passes.enableVerifier();
    passes.addPass(std::move(stage.pass));
    PLIANT_RETURN_IF_ERROR(finish(stage.name, passes.run(model)));
    PLIANT_RETURN_IF_ERROR(padding.status);
  }
  if (options.explain != nullptr) *options.explain << padding.explanation << ".\n";
  return absl::OkStatus();
}

// One for each distinct level, the most capable first.
absl::StatusOr<std::vector<const Target*>> FindTargets(std::vector<std::string> levels) {
  if (levels.empty()) levels.emplace_back();
  std::set<const Target*> found;  // Their addresses are in the order of Targets().
  for (const std::string& level : levels) {
    PLIANT_ASSIGN_OR_RETURN(const Target* target, codegen::cpu::FindTarget(level));
    found.insert(target);
  }
  return std::vector(found.begin(), found.end());
}

Generators CreateGenerators(mlir::MLIRContext& context, llvm::ArrayRef<const Target*> targets,
                            const CompileOptions& options, DumpFolder& dump) {
  codegen::GeneratorOptions chosen = {.versions = options.versions,
                                      .allow_tf32 = options.allow_tf32};
  if (dump.enabled()) {
    chosen.dump = [&dump](const std::string& name, const std::string& text) {
      dump.WriteText(name, text);
    };
  }
  Generators generators;
  if (options.target != DeviceKind::kCpu) {
    const auto gpu = options.target == DeviceKind::kCuda ? codegen::gpu::Target::kCuda
                                                         : codegen::gpu::Target::kOpenCl;
    generators.push_back(codegen::gpu::CreateGenerator(context, gpu, chosen));
  }
  for (const Target* target : targets) {
    generators.push_back(codegen::cpu::CreateGenerator(context, *target, chosen));
  }
  return generators;
}

void Explain(ir::ModelOp model, FusionLevel level, std::ostream& out) {
  static_assert(static_cast<int>(fusion::Level::kStitch) == static_cast<int>(FusionLevel::kStitch));
  const llvm::DenseMap<mlir::Operation*, std::string> names = plan::NameKernels(model);
  const std::vector<fusion::Explanation> refusals =
      fusion::Explain(model, static_cast<fusion::Level>(level));
  for (const fusion::Explanation& refusal : refusals) {
    out << names.at(refusal.producer) << " -> " << names.at(refusal.consumer)
        << " not fused: " << refusal.reason << '\n';
  }
  if (refusals.empty()) out << "No kernel reads the result of another.\n";
}

absl::StatusOr<plan::PlannedModel> PlanFor(llvm::ArrayRef<const Target*> targets, ir::ModelOp model,
                                           const CompileOptions& options) {
  DumpFolder dump(options.dump_ir);
  const Generators generators = CreateGenerators(*model.getContext(), targets, options, dump);
  PLIANT_RETURN_IF_ERROR(RunPipeline(model, options, targets, dump));
  if (options.explain != nullptr) Explain(model, options.fusion, *options.explain);

  if (options.progress) options.progress("generate-code");
  std::vector<codegen::Generator*> pointers;
  for (const auto& generator : generators) pointers.push_back(generator.get());
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, plan::Plan(model, pointers));
  PLIANT_RETURN_IF_ERROR(dump.status());
  planned.program.set_compiler_version(PLIANT_VERSION);
  return planned;
}

}  // namespace

absl::StatusOr<plan::PlannedModel> PlanModel(ir::ModelOp model, const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const auto targets, FindTargets(options.cpu_levels));
  return PlanFor(targets, model, options);
}

absl::StatusOr<proto::Artifact> CompileModel(ir::ModelOp model, const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, PlanModel(model, options));
  return plan::Assemble(std::move(planned));
}

absl::StatusOr<proto::Artifact> CompileModelFor(const Target& target, ir::ModelOp model,
                                                const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, PlanFor({&target}, model, options));
  return plan::Assemble(std::move(planned));
}

void RegisterAllPasses() {
  transforms::RegisterPasses();
  padding::RegisterPasses();
  fusion::RegisterPasses();
}

}  // namespace pliant
