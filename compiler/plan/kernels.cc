#include "compiler/plan/kernels.h"

#include "absl/strings/str_cat.h"
#include "compiler/plan/storage.h"
#include "llvm/ADT/StringSet.h"
#include "shape_analysis/status.h"

namespace pliant::plan {
namespace {

using mlir::Operation;
using shape::Expr;

// Rough cycles for each element that a library function reads.
constexpr int64_t kSortCost = 32;
constexpr int64_t kScanCost = 2;

std::string KindOf(Operation* op) {
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  if (!fusion) return "library";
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

Expr CountOf(mlir::Value value) { return ir::TypeOf(value).elementCount(); }

Expr FlopsOf(Operation* op) {
  shape::Dims terms;
  for (Operation* inner : ContentsOf(op)) {
    if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(inner)) {
      terms.push_back(2 * CountOf(matmul) * ir::DimsOf(matmul.getLhs()).back());
    } else if (mlir::isa<ir::MapOp, ir::ReduceOp, ir::ScanOp>(inner)) {
      terms.push_back(CountOf(inner->getOperand(0)));
    }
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
  } else {
    terms.push_back(BytesOf(op->getOperand(0)));
  }
  return ir::ExprsOf(op->getContext()).Sum(terms);
}

proto::LibraryFunction LibraryFunctionOf(Operation* op) {
  if (mlir::isa<ir::AppendOp>(op)) return proto::APPEND;
  if (mlir::isa<ir::ScatterOp>(op)) return proto::SCATTER;
  return mlir::isa<ir::ArgSortOp>(op) ? proto::ARG_SORT : proto::TRUE_POSITIONS;
}

// As proto::SCATTER numbers them.
int64_t CombinationOf(ir::ScatterOp scatter) {
  constexpr std::optional<ir::ReduceKind> kOrder[] = {std::nullopt, ir::ReduceKind::kSum,
                                                      ir::ReduceKind::kProduct,
                                                      ir::ReduceKind::kMin, ir::ReduceKind::kMax};
  return llvm::find(kOrder, scatter.getCombine()) - std::begin(kOrder);
}

codegen::Launch AppendLaunch(ir::AppendOp append) {
  constexpr int64_t kBytesPerCycle = 8;
  shape::ExprContext& context = ir::ExprsOf(append.getContext());
  const int64_t axis = append.getAxis();
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(append);
  const Expr row = context.Product(dims.drop_front(axis + 1)) * ir::ByteSize(ir::DTypeOf(append));
  const Expr old = ir::DimsOf(append.getInput())[axis];
  const Expr added = ir::DimsOf(append.getRows())[axis];
  const llvm::ArrayRef<Expr> lines = dims.take_front(axis);
  // Where the two have one size, the result is likely to be in place.
  const Expr written = shape::Select(shape::Equal(old, dims[axis]), added, dims[axis]);
  return {.scalars = {row, context.Product(lines.drop_front(ir::TypeOf(append.getStarts()).rank())),
                      old, added, dims[axis], append.getHeld(), append.getLength()},
          .work = context.Product(lines),
          .item_cost = shape::FloorDiv(written * row, kBytesPerCycle) + kSortCost,
          .scratch_bytes = context.Constant(0)};
}

codegen::Version LibraryVersion(Operation* op) {
  shape::ExprContext& context = ir::ExprsOf(op->getContext());
  const Expr zero = context.Constant(0);
  const Expr one = context.Constant(1);
  const mlir::Value input = op->getOperand(0);
  codegen::Launch launch = {.scalars = {CountOf(input), CountOf(op->getResult(0))},
                            .work = one,
                            .item_cost = kScanCost * CountOf(input),
                            .scratch_bytes = zero};
  if (auto sort = mlir::dyn_cast<ir::ArgSortOp>(op)) {
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(input);
    const Expr length = dims[sort.getAxis()];
    const Expr outer = context.Product(dims.take_front(sort.getAxis()));
    const Expr inner = context.Product(dims.drop_front(sort.getAxis() + 1));
    launch = {.scalars = {context.Constant(static_cast<int64_t>(ir::DTypeOf(input))), length, inner,
                          sort.getDescending() ? one : zero, ir::DimsOf(sort)[sort.getAxis()]},
              .work = outer * inner * shape::Min(ir::DimsOf(sort)[sort.getAxis()], 1),
              .item_cost = kScanCost * length + kSortCost * ir::DimsOf(sort)[sort.getAxis()],
              .scratch_bytes = 8 * length};
  }
  if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op)) {
    launch.scalars = {context.Constant(static_cast<int64_t>(ir::DTypeOf(input))), CountOf(input),
                      CountOf(scatter.getUpdates()), context.Constant(CombinationOf(scatter)),
                      CountOf(scatter.getPositions())};
  }
  if (auto append = mlir::dyn_cast<ir::AppendOp>(op)) launch = AppendLaunch(append);
  launch.library = LibraryFunctionOf(op);
  return {op->getName().stripDialect().str(), one, one, zero, {launch}};
}

// {0} stands for the bad value, and {1} for its limit.
std::string FaultMessage(Operation* site) {
  auto gather = mlir::dyn_cast<ir::GatherOp>(site);
  if (!gather) return "divides by zero";
  return absl::StrCat(
      "reads index {0}, which is outside its table of {1} rows; valid indices are in the range [",
      gather.getNonnegative() ? "0" : "-{1}", ", {1})");
}

}  // namespace

llvm::DenseMap<Operation*, std::string> NameKernels(ir::ModelOp model) {
  llvm::DenseMap<Operation*, std::string> names;
  model->walk([&](Operation* op) {
    if (!IsKernel(op)) return;
    auto branch = op->getParentOfType<ir::IfOp>();
    const bool is_packed =
        branch && branch.getShortcut() && branch.getThenRegion().isAncestor(op->getParentRegion());
    names.try_emplace(op, absl::StrCat(is_packed ? "packed_" : "", KindOf(op), "_", names.size()));
  });
  return names;
}

void DescribeKernel(Operation* op, ExprTable& exprs, proto::Kernel& kernel) {
  kernel.set_kind(KindOf(op));
  kernel.set_flops(exprs.Add(FlopsOf(op)));
  kernel.set_bytes(exprs.Add(TrafficOf(op)));
  llvm::StringSet<> seen;
  for (Operation* inner : ContentsOf(op)) {
    const std::string origin = ir::OriginOf(inner);
    if (seen.insert(origin).second) kernel.add_nodes(origin);
  }
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  if (!fusion) return;
  // A kernel that only fills its result still came from somewhere.
  Operation* last = fusion.getBody()->back().getPrevNode();
  if (seen.empty() && last != nullptr) kernel.add_nodes(ir::OriginOf(last));
  for (Operation* site : codegen::FaultSites(fusion)) {
    proto::Fault& fault = *kernel.add_faults();
    fault.set_origin(ir::OriginOf(site));
    fault.set_message(FaultMessage(site));
  }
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
      launch.set_library(*planned.library);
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

absl::Status AddVersions(Operation* op, const shape::ConstraintGraph& facts,
                         const Placement& placement, ExprTable& exprs, proto::Kernel& kernel) {
  if (const std::vector<codegen::Version>* versions = placement.GpuVersions(op)) {
    for (const codegen::Version& version : *versions)
      WriteVersion(version, 0, exprs, *kernel.add_versions());
    return absl::OkStatus();
  }
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  for (auto [code, generator] : llvm::enumerate(placement.generators())) {
    if (generator->device_symbols() != nullptr) continue;
    if (!fusion) {
      WriteVersion(LibraryVersion(op), code, exprs, *kernel.add_versions());
      continue;
    }
    PLIANT_ASSIGN_OR_RETURN(const auto versions, generator->Generate(fusion, facts));
    for (const codegen::Version& version : versions)
      WriteVersion(version, code, exprs, *kernel.add_versions());
  }
  return absl::OkStatus();
}

}  // namespace pliant::plan
