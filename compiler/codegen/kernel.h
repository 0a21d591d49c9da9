// What a target's code generator gives the planner.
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

struct GeneratorOptions {
  // Without this, each kernel has only its general version.
  bool versions = true;
  // Lets a library round the operands of an f32 matmul to TF32.
  bool allow_tf32 = false;
  // If set, is shown the kernels' MLIR and LLVM IR, under a file name for each.
  std::function<void(const std::string& name, const std::string& text)> dump;
};

// Symbols that a GPU's versions may use, as proto::DeviceSymbols describes them.
struct DeviceSymbols {
  shape::Expr units;
  shape::Expr scratch_bytes;
  shape::Expr has_matmul;
};

// Turns the fusions of one model into one piece of code for one target.
class Generator {
 public:
  virtual ~Generator() = default;

  // The kernel's versions, the last one unconditional. Its buffers are the fusion's operands,
  // then its results. `facts` holds wherever it runs, and outlives the generator's last use.
  // There may be none once the model has passed a limit, which Finish then reports.
  // An error is a GPU's reason for leaving the kernel to the host.
  virtual absl::StatusOr<std::vector<Version>> Generate(ir::FusionOp fusion,
                                                        const shape::ConstraintGraph& facts) = 0;

  // The same for a sort, a scatter or the like, which a CPU leaves to its library.
  virtual absl::StatusOr<std::vector<Version>> GenerateLibraryOp(
      mlir::Operation* /*op*/, const shape::ConstraintGraph& /*facts*/) {
    return absl::UnimplementedError("there is no kernel for it");
  }

  // Null for a CPU.
  virtual const DeviceSymbols* device_symbols() const { return nullptr; }

  // Compiles all that was generated. Call it once, last.
  virtual absl::StatusOr<proto::Code> Finish() = 0;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_KERNEL_H_
