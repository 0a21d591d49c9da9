#include "compiler/compile.h"

#include <cfenv>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "compiler/back_ends.h"
#include "compiler/forked_compile.h"
#include "compiler/home_folder.h"
#include "compiler/onnx/import.h"
#include "compiler/pipeline.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

absl::StatusOr<plan::PlannedModel> ImportAndPlan(onnx::Source& source,
                                                 const CompileOptions& options) {
  // A context for each call, and with it a table of expressions, keeps threads apart.
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  PLIANT_ASSIGN_OR_RETURN(mlir::OwningOpRef<mlir::ModuleOp> module,
                          onnx::Import(context, source,
                                       {.dims = options.dims,
                                        .ignore_dim_names = options.ignore_dim_names,
                                        .freeze_initializers = options.freeze_initializers,
                                        .assume = options.assume,
                                        .recompiles = options.recompiles}));
  return PlanModel(*module->getOps<ir::ModelOp>().begin(), options);
}

absl::StatusOr<proto::Artifact> CompileHere(onnx::Source& source, const CompileOptions& options) {
  // Folded constants must not depend on how the host rounds, or on its flushing of denormals.
  std::fenv_t host_environment;
  std::fegetenv(&host_environment);
  const absl::Cleanup restore = [&] { std::fesetenv(&host_environment); };
  std::fesetenv(FE_DFL_ENV);

  if (options.progress) options.progress("import");
  // The context holds every constant that was ever made, so it ends before the weights are copied.
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, ImportAndPlan(source, options));
  if (options.progress) options.progress("lay-out-weights");
  return plan::Assemble(std::move(planned));
}

}  // namespace

absl::Status CheckOptions(const CompileOptions& options) {
  if (!options.allow_tf32) return absl::OkStatus();
  PLIANT_ASSIGN_OR_RETURN(const codegen::BackEnds back_ends, CreateBackEnds(options));
  if (back_ends.front()->target().library.contains(proto::LibraryCall::kMatmul))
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

}  // namespace pliant
