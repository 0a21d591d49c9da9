// What the code generator gives the planner for a kernel.
#ifndef PLIANT_COMPILER_CODEGEN_KERNEL_H_
#define PLIANT_COMPILER_CODEGEN_KERNEL_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/ops.h"
#include "ir/panels.h"
#include "proto/model.pb.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::codegen {

inline bool IsWeight(mlir::Value operand) {
  return operand.getDefiningOp<ir::ConstantOp>() != nullptr;
}

inline bool IsPacked(mlir::Value operand) {
  auto constant = operand.getDefiningOp<ir::ConstantOp>();
  return constant && constant.getPacked();
}

// Gives the position of an expression in the program's table.
using ExprIds = absl::FunctionRef<uint32_t(shape::Expr)>;

// The fields of these two mean what they do in proto/model.proto.
struct Launch {
  uint32_t function = 0;
  std::vector<shape::Expr> scalars;
  shape::Expr work;
  shape::Expr item_cost;
  shape::Expr scratch_bytes;
  uint32_t block_threads = 0;
  // If this is set, the launch calls the back end's library in place of `function`. It fills in
  // the call once the version is written to the program.
  std::function<void(proto::LibraryCall& call, ExprIds id)> library;
};

struct Version {
  std::string name;
  shape::Expr guard;
  shape::Expr preference;
  shape::Expr workspace_bytes;
  std::vector<Launch> launches;
};

// The ops of `fusion` that can meet bad data. Fault site N belongs to the op at N - 1.
std::vector<mlir::Operation*> FaultSites(ir::FusionOp fusion);

// If set, it is shown the kernels' MLIR and LLVM IR, under a file name for each.
using Dump = std::function<void(const std::string& name, const std::string& text)>;

absl::Status CompilerBug(absl::string_view what);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_KERNEL_H_
