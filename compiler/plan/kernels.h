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

// Appends `generated` to `versions`, or passes on its error.
absl::Status AddVersions(const absl::StatusOr<VersionsByCode>& generated, ExprTable& exprs,
                         google::protobuf::RepeatedPtrField<proto::Version>& versions);

}  // namespace pliant::plan

#endif  // PLIANT_COMPILER_PLAN_KERNELS_H_
