#include "compiler/codegen/library_calls.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::codegen {
namespace {

using shape::Expr;

// Rough cycles for each element that a library function reads.
constexpr int64_t kSortCost = 32;
constexpr int64_t kScanCost = 2;

Expr CountOf(mlir::Value value) { return ir::TypeOf(value).elementCount(); }

proto::DType ProtoDType(mlir::Value value) { return static_cast<proto::DType>(ir::DTypeOf(value)); }

proto::ScatterCall::Combine CombineOf(ir::ScatterOp scatter) {
  const std::optional<ir::ReduceKind> kind = scatter.getCombine();
  if (!kind) return proto::ScatterCall::REPLACE;
  if (kind == ir::ReduceKind::kSum) return proto::ScatterCall::SUM;
  if (kind == ir::ReduceKind::kProduct) return proto::ScatterCall::PRODUCT;
  return kind == ir::ReduceKind::kMin ? proto::ScatterCall::MIN : proto::ScatterCall::MAX;
}

void CallAppend(ir::AppendOp append, Launch& launch) {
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
  launch.library = [=](proto::LibraryCall& library, ExprIds id) mutable {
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

void CallArgSort(ir::ArgSortOp sort, Launch& launch) {
  shape::ExprContext& context = ir::ExprsOf(sort.getContext());
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(sort->getOperand(0));
  const Expr length = dims[sort.getAxis()];
  const Expr count = ir::DimsOf(sort)[sort.getAxis()];
  const Expr inner = context.Product(dims.drop_front(sort.getAxis() + 1));
  launch.work = context.Product(dims.take_front(sort.getAxis())) * inner * shape::Min(count, 1);
  launch.item_cost = kScanCost * length + kSortCost * count;
  launch.scratch_bytes = 8 * length;
  launch.library = [=](proto::LibraryCall& library, ExprIds id) mutable {
    proto::ArgSortCall& call = *library.mutable_arg_sort();
    call.set_dtype(ProtoDType(sort->getOperand(0)));
    call.set_length(id(length));
    call.set_inner(id(inner));
    call.set_count(id(count));
    call.set_descending(sort.getDescending());
  };
}

void CallScatter(ir::ScatterOp scatter, Launch& launch) {
  launch.library = [=](proto::LibraryCall& library, ExprIds id) mutable {
    proto::ScatterCall& call = *library.mutable_scatter();
    call.set_dtype(ProtoDType(scatter.getInput()));
    call.set_elements(id(CountOf(scatter.getInput())));
    call.set_updates(id(CountOf(scatter.getUpdates())));
    call.set_positions(id(CountOf(scatter.getPositions())));
    call.set_combine(CombineOf(scatter));
  };
}

void CallTruePositions(ir::TruePositionsOp positions, Launch& launch) {
  launch.library = [=](proto::LibraryCall& library, ExprIds id) mutable {
    library.mutable_true_positions()->set_bools(id(CountOf(positions.getInput())));
    library.mutable_true_positions()->set_positions(id(CountOf(positions)));
  };
}

}  // namespace

Offer LibraryCalls(const Kernel& kernel) {
  mlir::Operation* op = kernel.library_op;
  if (!mlir::isa_and_nonnull<ir::Primitive>(op)) return {};
  Launch launch = {.work = kernel.indexing.Constant(1),
                   .item_cost = kScanCost * CountOf(op->getOperand(0)),
                   .scratch_bytes = kernel.indexing.Constant(0)};
  llvm::TypeSwitch<mlir::Operation*>(op)
      .Case([&](ir::AppendOp append) { CallAppend(append, launch); })
      .Case([&](ir::ArgSortOp sort) { CallArgSort(sort, launch); })
      .Case([&](ir::ScatterOp scatter) { CallScatter(scatter, launch); })
      .Case([&](ir::TruePositionsOp positions) { CallTruePositions(positions, launch); });
  proto::LibraryCall call;
  if (launch.library) launch.library(call, [](Expr /*expr*/) { return 0; });
  if (!kernel.target.library.contains(call.function_case())) return {};
  return {{op->getName().stripDialect().str(),
           [=](VersionBuilder& version) { version.launches().push_back(launch); }}};
}

}  // namespace pliant::codegen
