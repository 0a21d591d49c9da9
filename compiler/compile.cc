#include "compiler/compile.h"

#include <utility>

#include "compiler/onnx/import.h"
#include "compiler/pipeline.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

absl::StatusOr<plan::PlannedModel> ImportAndPlan(const std::string& onnx_path,
                                                 const CompileOptions& options) {
  // A context for each call, and with it a table of expressions, keeps threads apart.
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  PLIANT_ASSIGN_OR_RETURN(mlir::OwningOpRef<mlir::ModuleOp> module,
                          onnx::Import(context, onnx_path,
                                       {.dims = options.dims,
                                        .ignore_dim_names = options.ignore_dim_names,
                                        .freeze_initializers = options.freeze_initializers}));
  return PlanModel(*module->getOps<ir::ModelOp>().begin(), options);
}

}  // namespace

absl::StatusOr<proto::Artifact> Compile(const std::string& onnx_path,
                                        const CompileOptions& options) {
  if (options.progress) options.progress("import");
  // The context holds every constant that was ever made, so it ends before the weights are copied.
  PLIANT_ASSIGN_OR_RETURN(plan::PlannedModel planned, ImportAndPlan(onnx_path, options));
  if (options.progress) options.progress("lay-out-weights");
  return plan::Assemble(std::move(planned));
}

}  // namespace pliant
