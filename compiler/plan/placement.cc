#include "compiler/plan/placement.h"

#include <utility>

#include "compiler/plan/storage.h"
#include "shape_analysis/status.h"

namespace pliant::plan {

Placement::Placement(ir::ModelOp model, const ir::ShapeFacts& facts,
                     llvm::ArrayRef<codegen::Generator*> generators)
    : generators_(generators) {
  if (generators.empty() || generators.front()->device_symbols() == nullptr) return;
  model->walk([&](mlir::Operation* op) {
    if (!IsKernel(op)) return;
    auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
    codegen::Generator& gpu = *generators.front();
    auto versions =
        fusion ? gpu.Generate(fusion, facts.At(op)) : gpu.GenerateLibraryOp(op, facts.At(op));
    if (versions.ok()) {
      gpu_versions_[op] = *std::move(versions);
    } else {
      host_reasons_[op] = std::string(versions.status().message());
      PLIANT_CHECK(!host_reasons_[op].empty());
    }
  });
  if (host_reasons_.empty()) generators_ = generators.take_front();
}

const std::vector<codegen::Version>* Placement::GpuVersions(mlir::Operation* kernel) const {
  const auto found = gpu_versions_.find(kernel);
  return found == gpu_versions_.end() ? nullptr : &found->second;
}

Placement::Readers Placement::ReadersOf(mlir::Value value) const {
  Readers readers;
  llvm::SmallVector<mlir::Operation*> users(value.getUsers());
  while (!users.empty()) {
    mlir::Operation* user = users.pop_back_val();
    if (mlir::isa<ir::ReshapeOp>(user)) {
      llvm::append_range(users, user->getUsers());
    } else {
      (OnHost(user) ? readers.host : readers.device) = true;
    }
  }
  return readers;
}

}  // namespace pliant::plan
