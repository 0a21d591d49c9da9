#include "compiler/plan/placement.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/plan/storage.h"

namespace pliant::plan {

Placement::Placement(ir::ModelOp model, const ir::ShapeFacts& facts, const fusion::Proofs& proofs,
                     llvm::ArrayRef<codegen::Generator*> generators)
    : facts_(facts), proofs_(proofs), generators_(generators) {
  if (in_host_memory()) return;
  model->walk([&](mlir::Operation* op) {
    if (!IsKernel(op)) return;
    auto versions = generators.front()->Generate(op, proofs.Of(op), facts.At(op));
    if (versions.ok()) {
      device_versions_[op] = *std::move(versions);
    } else {
      const std::string reason(versions.status().message());
      host_reasons_[op] = reason.empty() ? "the target refused it" : reason;
    }
  });
  if (host_reasons_.empty()) generators_ = generators.take_front();
}

absl::StatusOr<VersionsByCode> Placement::VersionsOf(mlir::Operation* kernel) const {
  if (device_versions_.contains(kernel)) return VersionsByCode{device_versions_.at(kernel)};
  return Generate(kernel, proofs_.Of(kernel), facts_.At(kernel));
}

absl::StatusOr<VersionsByCode> Placement::Generate(mlir::Operation* kernel,
                                                   const fusion::Proof& proof,
                                                   const shape::ConstraintGraph& facts) const {
  VersionsByCode all;
  for (codegen::Generator* generator : generators_) {
    all.emplace_back();
    if (!generator->target().memory.is_the_hosts) continue;
    auto versions = generator->Generate(kernel, proof, facts);
    if (!versions.ok()) {
      return absl::Status(versions.status().code(),
                          absl::StrCat("there is no kernel for ", ir::OriginOf(kernel), ": ",
                                       versions.status().message()));
    }
    all.back() = *std::move(versions);
  }
  return all;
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
