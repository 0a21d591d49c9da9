// Builds the launches of one version of a kernel, each a function with the GPU kernel ABI.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_VERSION_BUILDER_H_
#define PLIANT_COMPILER_CODEGEN_GPU_VERSION_BUILDER_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "compiler/codegen/elements/region_set.h"
#include "compiler/codegen/gpu/block.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::gpu {

// The functions of one model. Launches whose code is equal, up to the names of dims, share one.
struct KernelModule {
  explicit KernelModule(mlir::MLIRContext& context);

  mlir::OwningOpRef<mlir::ModuleOp> op;
  Builder builder;
  RegionSet bodies;
  std::vector<std::string> exported;
  int64_t exported_ops = 0;  // In the bodies of those functions
};

class VersionBuilder {
 public:
  // With `narrow`, indices take 32 bits, and the version is right only where needs() hold.
  VersionBuilder(KernelModule& module, ir::FusionOp fusion, const shape::ConstraintGraph& facts,
                 bool narrow);

  ir::FusionOp fusion() const { return fusion_; }
  const shape::ConstraintGraph& facts() const { return facts_; }
  Layout& workspace() { return workspace_; }
  std::vector<Launch>& launches() { return launches_; }
  const shape::Dims& needs() const { return needs_; }
  // Conditions under which vector loads would need no test for a broadcast.
  const shape::Dims& no_broadcast() const { return no_broadcast_; }
  // Says why, if a launch cannot be on a GPU. The version is then of no use.
  const absl::Status& status() const { return status_; }

  // Gives `value` a place in the workspace, for the launches after this call. Returns its offset.
  shape::Expr KeepInWorkspace(mlir::Value value);
  // `schedule` emits one block's work, and returns the number of blocks.
  void AddLaunch(llvm::function_ref<shape::Expr(Block&)> schedule);

 private:
  Launch EmitBody(mlir::ValueRange parameters, llvm::function_ref<shape::Expr(Block&)> schedule);
  absl::Status CheckRunsOnDevice(mlir::Operation* body, const Launch& launch);
  void Export(const std::string& name, const std::string& body_name, int64_t scalar_count);
  int64_t BufferCount() const;

  KernelModule& module_;
  ir::FusionOp fusion_;
  const shape::ConstraintGraph& facts_;
  bool narrow_;
  Layout workspace_;
  std::vector<std::pair<mlir::Value, shape::Expr>> kept_;
  std::vector<Launch> launches_;
  shape::Dims needs_;
  shape::Dims no_broadcast_;
  absl::Status status_;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_VERSION_BUILDER_H_
