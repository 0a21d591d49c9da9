// The compiler for those who hold IR: tests and pliant-opt. Others use compile.h.
#ifndef PLIANT_COMPILER_PIPELINE_H_
#define PLIANT_COMPILER_PIPELINE_H_

#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "compiler/plan/weights.h"
#include "ir/ops.h"

namespace pliant {

namespace codegen::cpu {
struct Target;
}  // namespace codegen::cpu

// Does all that Compile does after the import, and leaves `model` optimised and fused. Its context
// must be single-threaded. The options that only the importer reads are ignored.
absl::StatusOr<proto::Artifact> CompileModel(ir::ModelOp model, const CompileOptions& options = {});

// CompileModel for `target`, which need not be that of any level, in place of `options.cpu_levels`.
absl::StatusOr<proto::Artifact> CompileModelFor(const codegen::cpu::Target& target,
                                                ir::ModelOp model, const CompileOptions& options);

// CompileModel, but for its last step, plan::Assemble.
absl::StatusOr<plan::PlannedModel> PlanModel(ir::ModelOp model, const CompileOptions& options);

// Makes every pass known by name.
void RegisterAllPasses();

}  // namespace pliant

#endif  // PLIANT_COMPILER_PIPELINE_H_
