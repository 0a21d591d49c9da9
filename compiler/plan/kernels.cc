#include "compiler/plan/kernels.h"

#include "absl/strings/str_cat.h"
#include "compiler/plan/deferral.h"
#include "compiler/plan/storage.h"
#include "ir/kernels/ops.h"
#include "llvm/ADT/StringSet.h"
#include "shape_analysis/status.h"

namespace pliant::plan {
namespace {

using mlir::Operation;
using shape::Expr;

std::string KindOf(Operation* op) {
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  if (!fusion) return mlir::isa<ir::pk::LaunchOp>(op) ? "custom" : "library";
  const bool attends = fusion.getKind() == ir::FusionKind::kStitch &&
                       llvm::hasNItemsOrMore(fusion.getBody()->getOps<ir::MatmulOp>(), 2);
  return attends ? "attention" : ir::stringifyFusionKind(fusion.getKind()).str();
}

// The ops that say what a kernel computes.
std::vector<Operation*> ContentsOf(Operation* op) {
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  if (!fusion) return {op};
  std::vector<Operation*> contents;
  for (Operation& inner : fusion.getBody()->without_terminator()) {
    // One scalar serves many nodes, and carries the origin of only the first.
    if (!mlir::isa<ir::ConstantOp>(inner) && !ir::SplatOf(inner.getResult(0))) {
      contents.push_back(&inner);
    }
  }
  return contents;
}

Expr FlopsOf(Operation* op) {
  shape::Dims terms;
  for (Operation* inner : ContentsOf(op)) {
    if (auto primitive = mlir::dyn_cast<ir::Primitive>(inner)) terms.push_back(primitive.Flops());
  }
  return ir::ExprsOf(op->getContext()).Sum(terms);
}

// A table that is only gathered from, or sliced, is read no further than those results go.
Expr BytesRead(mlir::BlockArgument input) {
  shape::Dims parts;
  for (mlir::OpOperand& use : input.getUses()) {
    if (!mlir::isa<ir::GatherOp, ir::SliceOp>(use.getOwner()) || use.getOperandNumber() != 0) {
      return BytesOf(input);
    }
    parts.push_back(BytesOf(use.getOwner()->getResult(0)));
  }
  return shape::Min(BytesOf(input), ir::ExprsOf(input.getContext()).Sum(parts));
}

Expr TrafficOf(Operation* op) {
  if (auto append = mlir::dyn_cast<ir::AppendOp>(op)) return 2 * BytesOf(append.getRows());
  shape::Dims terms;
  for (mlir::Value result : op->getResults()) terms.push_back(BytesOf(result));
  if (auto fusion = mlir::dyn_cast<ir::FusionOp>(op)) {
    for (auto input : fusion.getBody()->getArguments()) terms.push_back(BytesRead(input));
  } else if (auto launch = mlir::dyn_cast<ir::pk::LaunchOp>(op)) {
    llvm::append_range(terms,
                       llvm::map_range(launch.getInputs().drop_back(launch.getUpdates()), BytesOf));
  } else {
    terms.push_back(BytesOf(op->getOperand(0)));
  }
  return ir::ExprsOf(op->getContext()).Sum(terms);
}

void WriteVersion(const codegen::Version& source, uint32_t code, ExprTable& exprs,
                  proto::Version& version) {
  version.set_name(source.name);
  version.set_code(code);
  version.set_guard(exprs.Add(source.guard));
  version.set_preference(exprs.Add(source.preference));
  version.set_workspace_bytes(exprs.Add(source.workspace_bytes));
  version.set_guard_text(source.guard.ToString());
  version.set_preference_text(source.preference.ToString());
  for (const codegen::Launch& planned : source.launches) {
    proto::Launch& launch = *version.add_launches();
    if (planned.library) {
      planned.library(*launch.mutable_call(), [&](Expr expr) { return exprs.Add(expr); });
    } else {
      launch.set_function(planned.function);
    }
    exprs.AddAll(planned.scalars, *launch.mutable_scalars());
    launch.set_work(exprs.Add(planned.work));
    launch.set_item_cost(exprs.Add(planned.item_cost));
    launch.set_scratch_bytes(exprs.Add(planned.scratch_bytes));
    launch.set_block_threads(planned.block_threads);
  }
}

}  // namespace

llvm::DenseMap<Operation*, std::string> NameKernels(ir::ModelOp model) {
  llvm::DenseMap<Operation*, std::string> names;
  model->walk([&](Operation* op) {
    if (!IsKernel(op)) return;
    names.try_emplace(
        op, absl::StrCat(IsOnShortcut(op) ? "packed_" : "", KindOf(op), "_", names.size()));
  });
  return names;
}

void DescribeKernel(Operation* op, ExprTable& exprs, proto::Kernel& kernel) {
  kernel.set_kind(KindOf(op));
  ir::LoopOp loop = LoopAtOnceOf(op->getResult(0));
  const shape::Operand turns = loop ? shape::Operand(loop.getTripCount()) : 1;
  kernel.set_flops(exprs.Add(FlopsOf(op) * turns));
  kernel.set_bytes(exprs.Add(TrafficOf(op) * turns));
  llvm::StringSet<> seen;
  for (Operation* inner : ContentsOf(op)) {
    const std::string origin = ir::OriginOf(inner);
    if (seen.insert(origin).second) kernel.add_nodes(origin);
  }
  const auto add_fault = [&](const std::string& origin, const std::string& message) {
    proto::Fault& fault = *kernel.add_faults();
    fault.set_origin(origin);
    fault.set_message(message);
  };
  if (auto launch = mlir::dyn_cast<ir::pk::LaunchOp>(op)) {
    for (const ir::pk::Access& access : ir::pk::AccessesOf(ir::pk::KernelOf(launch)))
      add_fault(absl::StrCat(ir::OriginOf(op), " ", access.Place()), access.FaultMessage());
  }
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  if (!fusion) return;
  // A kernel that only fills its result still came from somewhere.
  Operation* last = fusion.getBody()->back().getPrevNode();
  if (seen.empty() && last != nullptr) kernel.add_nodes(ir::OriginOf(last));
  for (Operation* site : codegen::FaultSites(fusion))
    add_fault(ir::OriginOf(site), mlir::cast<ir::Primitive>(site).FaultMessage().str());
}

absl::Status AddVersions(const absl::StatusOr<VersionsByCode>& generated, ExprTable& exprs,
                         google::protobuf::RepeatedPtrField<proto::Version>& versions) {
  PLIANT_RETURN_IF_ERROR(generated.status());
  for (auto [code, list] : llvm::enumerate(*generated)) {
    for (const codegen::Version& version : list)
      WriteVersion(version, code, exprs, *versions.Add());
  }
  return absl::OkStatus();
}

}  // namespace pliant::plan
