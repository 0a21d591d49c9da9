#include "compiler/compile.h"

#include <cfenv>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "compiler/back_ends.h"
#include "compiler/forked_compile.h"
#include "compiler/home_folder.h"
#include "compiler/kernels/front_end.h"
#include "compiler/onnx/import.h"
#include "compiler/pipeline.h"
#include "proto/address_space.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

onnx::ImportOptions ForImport(const CompileOptions& options, CustomOperators& operators) {
  return {.dims = options.dims,
          .ignore_dim_names = options.ignore_dim_names,
          .freeze_initializers = options.freeze_initializers,
          .assume = options.assume,
          .recompiles = options.recompiles,
          .operators = &operators};
}

// Folded constants must not depend on how the host rounds, or on its flushing of denormals.
auto UseDefaultFloats() {
  std::fenv_t host_environment;
  std::fegetenv(&host_environment);
  std::fesetenv(FE_DFL_ENV);
  return absl::MakeCleanup([=] { std::fesetenv(&host_environment); });
}

absl::StatusOr<plan::PlannedModel> ImportAndPlan(onnx::Source& source,
                                                 const CompileOptions& options) {
  // A context for each call, and with it a table of expressions, keeps threads apart.
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  CustomOperators operators = options.operators;
  PLIANT_ASSIGN_OR_RETURN(mlir::OwningOpRef<mlir::ModuleOp> module,
                          options.source_is_ir
                              ? kernels::ReadIr(context, source.bytes())
                              : onnx::Import(context, source, ForImport(options, operators)));
  return PlanModel(*module->getOps<ir::ModelOp>().begin(), options);
}

absl::StatusOr<proto::Artifact> CompileHere(onnx::Source& source, const CompileOptions& options) {
  const auto restore = UseDefaultFloats();
  if (options.progress) options.progress("import");
  // The context holds every constant that was ever made, so it ends before the weights are copied.
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, ImportAndPlan(source, options));
  if (options.progress) options.progress("lay-out-weights");
  return plan::Assemble(std::move(planned));
}

}  // namespace

absl::Status CheckOptions(const CompileOptions& options) {
  if (!options.allow_tf32 && options.library == "none" && SettingsOf(options).empty())
    return absl::OkStatus();
  PLIANT_ASSIGN_OR_RETURN(const codegen::BackEnds back_ends, CreateBackEnds(options));
  if (!options.allow_tf32 ||
      back_ends.front()->target().library.contains(proto::LibraryCall::kMatmul))
    return absl::OkStatus();
  return absl::InvalidArgumentError("--tf32 is only for --target cuda");
}

absl::StatusOr<proto::Artifact> Compile(const std::string& onnx_path,
                                        const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(onnx::Source source, onnx::Source::Read(onnx_path));
  return Compile(source, options);
}

absl::StatusOr<proto::Artifact> Compile(onnx::Source& source, const CompileOptions& options) {
  PLIANT_RETURN_IF_ERROR(CheckOptions(options));
  CompileOptions resolved = options;
  PLIANT_ASSIGN_OR_RETURN(resolved.dump_ir, ExpandHome(options.dump_ir));
  if (!AllocationsMayFail()) return CompileHere(source, resolved);
  return CompileInChild([&](const CompileOptions& its) { return CompileHere(source, its); },
                        resolved, /*after_fork=*/[&] { source.DropBytes(); });
}

absl::StatusOr<CustomOperators> ResolveOperators(onnx::Source& source,
                                                 const CompileOptions& options) {
  CustomOperators operators = options.operators;
  // A model that has the operator spells both its domain and its name.
  std::erase_if(operators.names, [&](absl::string_view name) {
    const size_t dot = name.rfind('.');
    return !absl::StrContains(source.bytes(), name.substr(0, dot)) ||
           !absl::StrContains(source.bytes(), name.substr(dot + 1));
  });
  if (operators.define && !operators.names.empty()) {
    // The parsed model, and the weights that the import copies from it.
    PLIANT_RETURN_IF_ERROR(proto::RequireRoom(2 * source.bytes().size(), "the model"));
    const auto restore = UseDefaultFloats();
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    PLIANT_RETURN_IF_ERROR(onnx::TryImport(context, source, ForImport(options, operators)));
  }
  operators.define = nullptr;
  return operators;
}

}  // namespace pliant
