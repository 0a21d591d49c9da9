#include "compiler/plan/placement.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/plan/deferral.h"
#include "compiler/plan/storage.h"
#include "ir/kernels/ops.h"
#include "shape_analysis/status.h"

namespace pliant::plan {

Placement::Placement(ir::ModelOp model, const ir::ShapeFacts& facts, const fusion::Proofs& proofs,
                     llvm::ArrayRef<codegen::Generator*> generators)
    : facts_(facts), proofs_(proofs), generators_(generators) {
  if (!generators.front()->target().reads_sizes || !CanDefer(model, facts)) Undefer(model);
  if (in_host_memory()) return;
  if (!AskDevice(model)) {
    Undefer(model);
    AskDevice(model);
  }
  if (host_reasons_.empty()) generators_ = generators.take_front();
}

bool Placement::AskDevice(ir::ModelOp model) {
  host_reasons_.clear();
  device_versions_.clear();
  const auto ask = [&](mlir::Operation* op) {
    if (!IsKernel(op)) return mlir::WalkResult::advance();
    const std::optional<codegen::DeferredSizes> sizes = DeferredSizesOf(op);
    auto versions =
        generators_.front()->Generate(op, proofs_.Of(op), facts_.At(op), sizes ? &*sizes : nullptr);
    if (versions.ok()) {
      device_versions_[op] = *std::move(versions);
      return mlir::WalkResult::advance();
    }
    const std::string reason(versions.status().message());
    host_reasons_[op] = reason.empty() ? "the target refused it" : reason;
    return sizes ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return !model->walk(ask).wasInterrupted();
}

absl::StatusOr<VersionsByCode> Placement::VersionsOf(mlir::Operation* kernel) const {
  if (device_versions_.contains(kernel)) return VersionsByCode{device_versions_.at(kernel)};
  return GenerateForHost(kernel, proofs_.Of(kernel), facts_.At(kernel));
}

absl::StatusOr<VersionsByCode> Placement::Generate(mlir::Operation* kernel,
                                                   const fusion::Proof& proof,
                                                   const shape::ConstraintGraph& facts) const {
  if (in_host_memory()) return GenerateForHost(kernel, proof, facts);
  PLIANT_ASSIGN_OR_RETURN(auto versions, generators_.front()->Generate(kernel, proof, facts));
  return VersionsByCode{std::move(versions)};
}

absl::StatusOr<VersionsByCode> Placement::InPlaceVersionsOf(mlir::Operation* kernel) const {
  if (!device_versions_.contains(kernel) || DeferredSizesOf(kernel))
    return absl::UnimplementedError("it is no plain kernel of the device's");
  PLIANT_ASSIGN_OR_RETURN(auto versions,
                          generators_.front()->GenerateInPlace(kernel, facts_.At(kernel)));
  return VersionsByCode{std::move(versions)};
}

absl::StatusOr<VersionsByCode> Placement::GenerateForHost(
    mlir::Operation* kernel, const fusion::Proof& proof,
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
      // What a result starts as is copied from the device.
      readers.device |= llvm::any_of(user->getResults(), [&](mlir::Value result) {
        return ir::pk::StartOf(result) && OwnerOf(ir::pk::StartOf(result)) == value;
      });
    }
  }
  return readers;
}

}  // namespace pliant::plan
