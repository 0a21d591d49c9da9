// Builds the launches of one version of a kernel, each a function with the kernel ABI.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_VERSION_BUILDER_H_
#define PLIANT_COMPILER_CODEGEN_CPU_VERSION_BUILDER_H_

#include <string>
#include <utility>
#include <vector>

#include "compiler/codegen/cpu/target.h"
#include "compiler/codegen/elements/access_patterns.h"
#include "compiler/codegen/elements/emitter.h"
#include "compiler/codegen/elements/layout.h"
#include "compiler/codegen/elements/region_set.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::cpu {

// The functions of one model. Launches whose code is equal, up to the names of dims, share one.
struct KernelModule {
  KernelModule(mlir::MLIRContext& context, const Target& target);

  const Target& target;
  mlir::OwningOpRef<mlir::ModuleOp> op;
  Builder builder;
  RegionSet bodies;
  std::vector<std::string> exported;
  int64_t exported_ops = 0;  // In the bodies of those functions
};

// What a schedule has to emit one launch's body with. It computes the items in [begin, end).
struct Body {
  // Scratch for this call alone. The address is emitted where this is called.
  mlir::Value ReserveScratch(shape::Expr elements, ir::DType dtype);
  mlir::Value InWorkspace(shape::Expr offset);

  const Target& target;
  Builder& b;
  Coordinates& at;
  ir::Indexing& indexing;
  Emitter& emitter;
  mlir::Value begin, end, scratch, workspace;
  Layout scratch_layout;
};

struct Work {
  shape::Expr items;
  shape::Expr cycles_per_item;
};

class VersionBuilder {
 public:
  VersionBuilder(KernelModule& module, ir::FusionOp fusion, const shape::ConstraintGraph& facts);

  ir::FusionOp fusion() const { return fusion_; }
  const Target& target() const { return module_.target; }
  const shape::ConstraintGraph& facts() const { return facts_; }
  const Wishes& wishes() const { return wishes_; }
  Layout& workspace() { return workspace_; }
  std::vector<Launch>& launches() { return launches_; }

  // Roughly the cycles that the fusion's element-wise work takes for so many elements.
  shape::Expr CyclesFor(shape::Expr elements) const;

  // Gives `value` a place in the workspace, for the launches after this call.
  void KeepInWorkspace(mlir::Value value);

  void AddLaunch(llvm::function_ref<Work(Body&)> schedule);

 private:
  Launch EmitBody(mlir::ValueRange parameters, llvm::function_ref<Work(Body&)> schedule);
  void Export(const std::string& name, const std::string& body_name);
  int64_t BufferCount() const;

  KernelModule& module_;
  ir::FusionOp fusion_;
  const shape::ConstraintGraph& facts_;
  Wishes wishes_;
  Layout workspace_;
  std::vector<std::pair<mlir::Value, shape::Expr>> kept_;
  std::vector<Launch> launches_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_VERSION_BUILDER_H_
