// Decides where each kernel runs, and so which generators give it its versions.
#ifndef PLIANT_COMPILER_PLAN_PLACEMENT_H_
#define PLIANT_COMPILER_PLAN_PLACEMENT_H_

#include <string>
#include <vector>

#include "compiler/codegen/kernel.h"
#include "ir/shape_facts.h"
#include "llvm/ADT/DenseMap.h"

namespace pliant::plan {

// "The host" is the CPU beside a GPU. In a model for a CPU, no kernel is said to be on the host.
class Placement {
 public:
  // If the first generator is a GPU's, it is asked for every fusion now.
  Placement(ir::ModelOp model, const ir::ShapeFacts& facts,
            llvm::ArrayRef<codegen::Generator*> generators);

  // Null unless `kernel` runs on a GPU.
  const std::vector<codegen::Version>* GpuVersions(mlir::Operation* kernel) const;

  bool OnHost(mlir::Operation* op) const { return host_reasons_.contains(op); }
  // Empty unless it is on the host.
  std::string HostReason(mlir::Operation* kernel) const { return host_reasons_.lookup(kernel); }

  // Who reads a value, directly or through reshapes. All but host kernels count as the device.
  struct Readers {
    bool host = false;
    bool device = false;
  };
  Readers ReadersOf(mlir::Value value) const;

  // The generators whose code the model needs, in the order of Program.code.
  llvm::ArrayRef<codegen::Generator*> generators() const { return generators_; }

 private:
  llvm::ArrayRef<codegen::Generator*> generators_;
  llvm::DenseMap<mlir::Operation*, std::vector<codegen::Version>> gpu_versions_;
  llvm::DenseMap<mlir::Operation*, std::string> host_reasons_;
};

}  // namespace pliant::plan

#endif  // PLIANT_COMPILER_PLAN_PLACEMENT_H_
