// The parts of a kernel step that do not depend on where its buffers are.
#ifndef PLIANT_COMPILER_PLAN_KERNELS_H_
#define PLIANT_COMPILER_PLAN_KERNELS_H_

#include <string>

#include "compiler/codegen/kernel.h"
#include "compiler/plan/expr_table.h"
#include "compiler/plan/placement.h"
#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"

namespace pliant::plan {

// The name that each fusion and library op has in the compiled model, such as "matmul_3".
llvm::DenseMap<mlir::Operation*, std::string> NameKernels(ir::ModelOp model);

// Sets the kind, the nodes, the faults and the estimates.
void DescribeKernel(mlir::Operation* op, ExprTable& exprs, proto::Kernel& kernel);

// `code` is the position of its generator.
void WriteVersion(const codegen::Version& source, uint32_t code, ExprTable& exprs,
                  proto::Version& version);

// Adds the GPU's versions, or else those of each CPU in turn. `facts` holds where `op` runs.
absl::Status AddVersions(mlir::Operation* op, const shape::ConstraintGraph& facts,
                         const Placement& placement, ExprTable& exprs, proto::Kernel& kernel);

}  // namespace pliant::plan

#endif  // PLIANT_COMPILER_PLAN_KERNELS_H_
