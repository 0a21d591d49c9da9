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

proto::DType ElementTypeOf(mlir::Value value) {
  return static_cast<proto::DType>(ir::DTypeOf(value));
}

proto::ScatterCall::Combine CombineOf(ir::ScatterOp scatter) {
  const std::optional<ir::ReduceKind> kind = scatter.getCombine();
  if (!kind) return proto::ScatterCall::REPLACE;
  if (kind == ir::ReduceKind::kSum) return proto::ScatterCall::SUM;
  if (kind == ir::ReduceKind::kProduct) return proto::ScatterCall::PRODUCT;
  return kind == ir::ReduceKind::kMin ? proto::ScatterCall::MIN : proto::ScatterCall::MAX;
}

void CallAppend(ir::AppendOp append, codegen::Launch& launch) {
  constexpr int64_t kBytesPerCycle = 8;
  shape::ExprContext& context = ir::ExprsOf(append.getContext());
  const int64_t axis = append.getAxis();
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(append);
  const Expr row = context.Product(dims.drop_front(axis + 1)) * ir::ByteSize(ir::DTypeOf(append));
  const Expr old = ir::DimsOf(append.getInput())[axis];
  const Expr added = ir::DimsOf(append.getRows())[axis];
  const llvm::ArrayRef<Expr> lines = dims.take_front(axis);
  const Expr sharing = context.Product(lines.drop_front(ir::TypeOf(append.getStarts()).rank()));
  // Where the two have one size, the result is likely to be in place.
  const Expr written = shape::Select(shape::Equal(old, dims[axis]), added, dims[axis]);
  launch.work = context.Product(lines);
  launch.item_cost = shape::FloorDiv(written * row, kBytesPerCycle) + kSortCost;
  launch.library = [=](proto::LibraryCall& library, codegen::ExprIds id) mutable {
    proto::AppendCall& call = *library.mutable_append();
    call.set_row_bytes(id(row));
    call.set_lines_per_start(id(sharing));
    call.set_input_rows(id(old));
    call.set_new_rows(id(added));
    call.set_result_rows(id(dims[axis]));
    call.set_held(id(append.getHeld()));
    call.set_length(id(append.getLength()));
  };
}

void CallArgSort(ir::ArgSortOp sort, codegen::Launch& launch) {
  shape::ExprContext& context = ir::ExprsOf(sort.getContext());
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(sort->getOperand(0));
  const Expr length = dims[sort.getAxis()];
  const Expr count = ir::DimsOf(sort)[sort.getAxis()];
  const Expr inner = context.Product(dims.drop_front(sort.getAxis() + 1));
  launch.work = context.Product(dims.take_front(sort.getAxis())) * inner * shape::Min(count, 1);
  launch.item_cost = kScanCost * length + kSortCost * count;
  launch.scratch_bytes = 8 * length;
  launch.library = [=](proto::LibraryCall& library, codegen::ExprIds id) mutable {
    proto::ArgSortCall& call = *library.mutable_arg_sort();
    call.set_dtype(ElementTypeOf(sort->getOperand(0)));
    call.set_length(id(length));
    call.set_inner(id(inner));
    call.set_count(id(count));
    call.set_descending(sort.getDescending());
  };
}

codegen::Version LibraryVersion(Operation* op) {
  shape::ExprContext& context = ir::ExprsOf(op->getContext());
  const Expr zero = context.Constant(0);
  const Expr one = context.Constant(1);
  const mlir::Value input = op->getOperand(0);
  codegen::Launch launch = {
      .work = one, .item_cost = kScanCost * CountOf(input), .scratch_bytes = zero};
  if (auto sort = mlir::dyn_cast<ir::ArgSortOp>(op)) {
    CallArgSort(sort, launch);
  } else if (auto append = mlir::dyn_cast<ir::AppendOp>(op)) {
    CallAppend(append, launch);
  } else if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op)) {
    launch.library = [=](proto::LibraryCall& library, codegen::ExprIds id) mutable {
      proto::ScatterCall& call = *library.mutable_scatter();
      call.set_dtype(ElementTypeOf(input));
      call.set_elements(id(CountOf(input)));
      call.set_updates(id(CountOf(scatter.getUpdates())));
      call.set_positions(id(CountOf(scatter.getPositions())));
      call.set_combine(CombineOf(scatter));
    };
  } else {
    launch.library = [=](proto::LibraryCall& library, codegen::ExprIds id) {
      library.mutable_true_positions()->set_bools(id(CountOf(input)));
      library.mutable_true_positions()->set_positions(id(CountOf(op->getResult(0))));
    };
  }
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
