#include "compiler/pipeline.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/back_ends.h"
#include "compiler/codegen/generator.h"
#include "compiler/dump_folder.h"
#include "compiler/kernels/front_end.h"
#include "compiler/padding/pass.h"
#include "compiler/plan/kernels.h"
#include "compiler/plan/planner.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/precision/operand_rounding.h"
#include "compiler/transforms/state/state.h"
#include "fusion/passes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

using Generators = std::vector<std::unique_ptr<codegen::Generator>>;

codegen::Passes Pipeline(const CompileOptions& options, const codegen::BackEnd& back_end,
                         padding::Outcome& padding, fusion::Proofs& proofs) {
  const codegen::Target& target = back_end.target();
  codegen::Passes passes;
  passes.push_back(transforms::AsPass(transforms::KeepState));
  if (target.Multiplies(ir::DType::kF16)) {
    passes.push_back(transforms::AsPass(transforms::MarkHalfMatmuls));
    passes.push_back(transforms::AsPass(transforms::MarkHalfResults));
  }
  if (target.has_slow_f64) passes.push_back(transforms::AsPass(transforms::NarrowMeans));
  passes.push_back(transforms::AsPass(transforms::WidenHalves));
  passes.push_back(transforms::CreateSimplifyPass());
  passes.push_back(transforms::AsPass(transforms::HoistSlices));
  if (options.skip_padding != SkipPadding::kNever) {
    const padding::Request request = {
        .packs = (target.memory.is_the_hosts || target.reads_sizes) && options.versions,
        .zeroes_rows = options.skip_padding == SkipPadding::kAlways,
        .defers = target.reads_sizes};
    passes.push_back(padding::CreateSkipPaddingPass(request, &padding));
  }
  passes.push_back(transforms::AsPass(transforms::OfferLastPosition));
  passes.push_back(transforms::AsPass(transforms::AbsorbDequantization));
  back_end.AddPasses(passes);
  const int last = static_cast<int>(options.fusion);
  for (int stage = std::min(last, 1); stage <= last; ++stage) {
    passes.push_back(fusion::CreatePass(static_cast<fusion::Level>(stage), &proofs));
  }
  back_end.AddPassesAfterFusion(passes, proofs);
  return passes;
}

// The importer refuses what is wrong with a model, so any later complaint is about Pliant itself.
absl::Status RunPipeline(ir::ModelOp model, const CompileOptions& options,
                         const codegen::BackEnd& back_end, fusion::Proofs& proofs,
                         DumpFolder& dump) {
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
  for (std::unique_ptr<mlir::Pass>& pass : Pipeline(options, back_end, padding, proofs)) {
    const std::string stage = pass->getName().str();
    if (options.progress) options.progress(stage);
    auto passes = mlir::PassManager::on<ir::ModelOp>(model.getContext());
    passes.enableVerifier();
    passes.addPass(std::move(pass));
    PLIANT_RETURN_IF_ERROR(finish(stage, passes.run(model)));
    PLIANT_RETURN_IF_ERROR(padding.status);
  }
  if (options.explain != nullptr) *options.explain << padding.explanation << ".\n";
  return absl::OkStatus();
}

Generators CreateGenerators(mlir::MLIRContext& context, codegen::BackEnds back_ends,
                            bool specialize, DumpFolder& folder) {
  codegen::Dump dump;
  if (folder.enabled()) dump = std::bind_front(&DumpFolder::WriteText, &folder);
  Generators generators;
  for (std::unique_ptr<codegen::BackEnd>& back_end : back_ends) {
    generators.push_back(
        std::make_unique<codegen::Generator>(context, std::move(back_end), specialize, dump));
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

absl::StatusOr<plan::PlannedModel> PlanFor(codegen::BackEnds back_ends, ir::ModelOp model,
                                           const CompileOptions& options) {
  DumpFolder dump(options.dump_ir);
  const Generators generators =
      CreateGenerators(*model.getContext(), std::move(back_ends), options.versions, dump);
  fusion::Proofs proofs;
  PLIANT_RETURN_IF_ERROR(RunPipeline(model, options, generators.front()->back_end(), proofs, dump));
  if (options.explain != nullptr) Explain(model, options.fusion, *options.explain);

  if (options.progress) options.progress("generate-code");
  std::vector<codegen::Generator*> pointers;
  for (const auto& generator : generators) pointers.push_back(generator.get());
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned,
                          plan::Plan(model, proofs, pointers, options.join_calls));
  for (const auto& generator : generators) {
    for (const std::string& mistake : generator->mistakes()) {
      if (options.explain != nullptr) *options.explain << mistake << ".\n";
    }
  }
  PLIANT_RETURN_IF_ERROR(dump.status());
  planned.program.set_compiler_version(PLIANT_VERSION);
  return planned;
}

}  // namespace

absl::StatusOr<plan::PlannedModel> PlanModel(ir::ModelOp model, const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(codegen::BackEnds back_ends, CreateBackEnds(options));
  return PlanFor(std::move(back_ends), model, options);
}

absl::StatusOr<proto::Artifact> CompileModel(ir::ModelOp model, const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, PlanModel(model, options));
  return plan::Assemble(std::move(planned));
}

absl::StatusOr<proto::Artifact> CompileModelFor(codegen::BackEnds back_ends, ir::ModelOp model,
                                                const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned,
                          PlanFor(std::move(back_ends), model, options));
  return plan::Assemble(std::move(planned));
}

void RegisterAllPasses() {
  transforms::RegisterPasses();
  padding::RegisterPasses();
  fusion::RegisterPasses();
  kernels::RegisterPasses();
}

}  // namespace pliant
