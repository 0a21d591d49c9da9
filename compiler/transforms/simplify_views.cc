// Identities and chains of the ops that only move elements.
#include "compiler/transforms/rewrite.h"

namespace pliant::transforms {
namespace {

using mlir::OpBuilder;
using mlir::Value;
using shape::Expr;

bool IsOne(Expr dim) { return dim.Is(1); }
bool IsZero(Expr dim) { return dim.Is(0); }

// A chain can hide such a pair behind a symbol, in code that a check keeps from running.
bool PlainlyDiffer(Expr a, Expr b) { return a.constant() && b.constant() && a != b; }

// The axes whose dims are not 1.
llvm::SmallVector<int64_t> WideAxes(Value value) {
  llvm::SmallVector<int64_t> axes;
  for (auto [axis, dim] : llvm::enumerate(ir::DimsOf(value))) {
    if (!IsOne(dim)) axes.push_back(axis);
  }
  return axes;
}

// If `reshape` only adds or drops dims of 1.
Value HoistAbove(ir::BroadcastOp broadcast, ir::ReshapeOp reshape, OpBuilder& builder) {
  const llvm::SmallVector<int64_t> from = WideAxes(broadcast);
  const llvm::SmallVector<int64_t> to = WideAxes(reshape);
  if (from.size() != to.size()) return {};
  shape::Dims dims = ir::DimsOf(reshape);
  for (auto [before, after] : llvm::zip_equal(from, to)) {
    if (broadcast.getType().dim(before) != dims[after]) return {};
    dims[after] = ir::DimsOf(broadcast.getInput())[before];
  }
  const Value source = ReshapeTo(builder, reshape.getLoc(), broadcast.getInput(), dims);
  return BroadcastTo(builder, broadcast.getLoc(), source, ir::DimsOf(reshape));
}

Value Simplify(ir::ReshapeOp op, OpBuilder& builder) {
  if (op.getInput().getType() == op.getType()) return op.getInput();
  if (auto broadcast = op.getInput().getDefiningOp<ir::BroadcastOp>()) {
    return HoistAbove(broadcast, op, builder);
  }
  auto inner = op.getInput().getDefiningOp<ir::ReshapeOp>();
  if (!inner ||
      PlainlyDiffer(ir::TypeOf(inner.getInput()).elementCount(), op.getType().elementCount())) {
    return {};
  }
  return ReshapeTo(builder, op.getLoc(), inner.getInput(), ir::DimsOf(op));
}

Value Simplify(ir::BroadcastOp op, OpBuilder& builder) {
  if (op.getInput().getType() == op.getType()) return op.getInput();
  auto inner = op.getInput().getDefiningOp<ir::BroadcastOp>();
  if (!inner) return {};
  for (auto [from, to] : llvm::zip_equal(ir::DimsOf(inner.getInput()), ir::DimsOf(op))) {
    if (!IsOne(from) && PlainlyDiffer(from, to)) return {};
  }
  return BroadcastTo(builder, op.getLoc(), inner.getInput(), ir::DimsOf(op));
}

Value Simplify(ir::TransposeOp op, OpBuilder& builder) {
  if (auto inner = op.getInput().getDefiningOp<ir::TransposeOp>()) {
    llvm::SmallVector<int64_t> composed;
    for (int64_t axis : op.getPermutation()) composed.push_back(inner.getPermutation()[axis]);
    return ir::TransposeOp::create(builder, op.getLoc(), inner.getInput(), composed);
  }
  llvm::SmallVector<int64_t> moved;
  for (int64_t axis : WideAxes(op)) moved.push_back(op.getPermutation()[axis]);
  if (!llvm::is_sorted(moved)) return {};
  return ReshapeTo(builder, op.getLoc(), op.getInput(), ir::DimsOf(op));
}

Value Simplify(ir::SliceOp op, OpBuilder& /*builder*/) {
  const auto keeps_order = [&](int64_t axis) { return IsOne(op.getSteps()[axis]); };
  const bool identity = op.getInput().getType() == op.getType() &&
                        llvm::all_of(op.getStarts(), IsZero) &&
                        llvm::all_of(WideAxes(op), keeps_order);
  return identity ? Value(op.getInput()) : Value();
}

Value Simplify(ir::PadOp op, OpBuilder& /*builder*/) {
  const bool identity =
      op.getInput().getType() == op.getType() && llvm::all_of(op.getLow(), IsZero);
  return identity ? Value(op.getInput()) : Value();
}

Value Simplify(ir::ConcatOp op, OpBuilder& builder) {
  llvm::SmallVector<Value> kept;
  for (Value input : op.getInputs()) {
    if (!IsZero(ir::DimsOf(input)[op.getAxis()])) kept.push_back(input);
  }
  if (kept.empty()) kept.push_back(op.getInputs().front());
  if (kept.size() == 1) return ReshapeTo(builder, op.getLoc(), kept.front(), ir::DimsOf(op));
  if (kept.size() == op.getInputs().size()) return {};
  return ir::ConcatOp::create(builder, op.getLoc(), op.getType(), kept, op.getAxis());
}

// Over no axes, or over dims of 1.
Value Simplify(ir::ReduceOp op, OpBuilder& /*builder*/) {
  return op.getInput().getType() == op.getType() ? Value(op.getInput()) : Value();
}

}  // namespace

Value SimplifyView(mlir::Operation* op, mlir::PatternRewriter& rewriter) {
  return llvm::TypeSwitch<mlir::Operation*, Value>(op)
      .Case<ir::ReshapeOp, ir::BroadcastOp, ir::TransposeOp, ir::SliceOp, ir::PadOp, ir::ConcatOp,
            ir::ReduceOp>([&](auto view) { return Simplify(view, rewriter); })
      .Default([](mlir::Operation*) { return Value(); });
}

}  // namespace pliant::transforms
