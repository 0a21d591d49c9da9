// A choice between two parts of a model.
#ifndef PLIANT_COMPILER_ONNX_EMIT_BRANCHES_H_
#define PLIANT_COMPILER_ONNX_EMIT_BRANCHES_H_

#include "absl/status/statusor.h"
#include "compiler/onnx/graph/node.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace pliant::onnx {

// Emits one side into the builder's scope, and may be called for it more than once.
using BranchBody = llvm::function_ref<absl::StatusOr<Values>(bool taken)>;

// A pl.if, unless only one side can run. Where the sides differ in rank, `condition` is assumed.
absl::StatusOr<Values> EmitBranches(const Node& node, Expr condition, BranchBody body);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_BRANCHES_H_
