// The compiler for those who hold IR: tests and pliant-opt. Others use compile.h.
#ifndef PLIANT_COMPILER_PIPELINE_H_
#define PLIANT_COMPILER_PIPELINE_H_

#include "absl/status/statusor.h"
#include "compiler/codegen/back_end.h"
#include "compiler/compile.h"
#include "compiler/plan/weights.h"
#include "ir/ops.h"

namespace pliant {

// Does all that Compile does after the import, and leaves `model` optimised and fused. Its context
// must be single-threaded. The options that only the importer reads are ignored.
absl::StatusOr<proto::Artifact> CompileModel(ir::ModelOp model, const CompileOptions& options = {});

// CompileModel for `back_ends`, in place of those that `options` name.
absl::StatusOr<proto::Artifact> CompileModelFor(codegen::BackEnds back_ends, ir::ModelOp model,
                                                const CompileOptions& options);

// CompileModel, but for its last step, plan::Assemble.
absl::StatusOr<plan::PlannedModel> PlanModel(ir::ModelOp model, const CompileOptions& options);

// Makes every pass known by name.
void RegisterAllPasses();

}  // namespace pliant

#endif  // PLIANT_COMPILER_PIPELINE_H_
