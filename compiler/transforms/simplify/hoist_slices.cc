// Computes only the rows that a slice keeps, such as a classifier's first token in its last layer.
#include <optional>
#include <vector>

#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "ir/shape_facts.h"

namespace pliant::transforms {
namespace {

// A slice of one axis, in steps of 1.
struct Cut {
  ir::SliceOp slice;
  Expr extent;
  Expr start;
  Expr count;

  bool operator==(const Cut&) const = default;
};

// Where a value has the cut's axis: its own `axis` is [outer, cut.extent, inner], flattened.
struct Rows {
  Cut cut;
  int64_t axis = 0;
  Expr outer;
  Expr inner;

  bool operator==(const Rows&) const = default;

  Rows OnAxis(int64_t other) const { return {cut, other, outer, inner}; }
  ir::TensorType TypeKept(Value value) const {
    return ir::TypeOf(value).withDim(axis, outer * cut.count * inner);
  }
};

std::optional<Rows> RowsKeptBy(ir::SliceOp slice) {
  std::optional<Rows> rows;
  for (int64_t axis = 0; axis < slice.getType().rank(); ++axis) {
    if (slice.KeepsAxis(axis)) continue;
    const Expr count = slice.getType().dim(axis);
    if (rows || count.Is(0) || !(slice.getSteps()[axis].Is(1) || count.Is(1))) return std::nullopt;
    const Expr one = count.context().Constant(1);
    rows = {{slice, ir::DimsOf(slice.getInput())[axis], slice.getStarts()[axis], count},
            axis,
            one,
            one};
  }
  return rows;
}

std::optional<Rows> RowsBefore(ir::ReshapeOp reshape, const Rows& rows,
                               const shape::ConstraintGraph& facts) {
  shape::ExprContext& context = facts.context();
  const Expr after = rows.inner * context.Product(ir::DimsOf(reshape).drop_front(rows.axis + 1));
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(reshape.getInput());
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    const auto inner = ExactQuotient(after, context.Product(dims.drop_front(axis + 1)), facts);
    const auto outer = inner ? ExactQuotient(dims[axis], rows.cut.extent * *inner, facts) : inner;
    if (outer) return Rows{rows.cut, axis, *outer, *inner};
  }
  return std::nullopt;
}

// What an op needs of each operand: some rows, or else all of it.
using Needs = llvm::SmallVector<std::optional<Rows>>;

// Absent if `op` cannot compute just `rows` of its result.
std::optional<Needs> NeedsFor(Operation* op, const Rows& rows,
                              const shape::ConstraintGraph& facts) {
  const auto only_if = [](bool holds, const Needs& needs) {
    return holds ? std::optional(needs) : std::nullopt;
  };
  auto primitive = mlir::dyn_cast<ir::Primitive>(op);
  if (!primitive || ir::MayFault(op)) return std::nullopt;
  if (primitive.KeepsAxis(rows.axis)) {
    Needs needs(primitive.AlignedOperands(), rows);
    needs.resize(op->getNumOperands());
    return needs;
  }
  return llvm::TypeSwitch<Operation*, std::optional<Needs>>(op)
      .Case([&](ir::TransposeOp transpose) {
        return Needs{rows.OnAxis(transpose.getPermutation()[rows.axis])};
      })
      .Case([&](ir::ReshapeOp reshape) {
        const std::optional<Rows> before = RowsBefore(reshape, rows, facts);
        return only_if(before.has_value(), {before});
      })
      .Case([&](ir::BroadcastOp broadcast) {
        return only_if(ir::DimsOf(broadcast.getInput())[rows.axis].Is(1), Needs(1));
      })
      .Case([&](ir::MatmulOp matmul) {
        const int64_t row_axis = matmul.getType().rank() - 2;
        // A convolution reads its windows in place, which it may not be able to do through a slice.
        return only_if(
            rows.axis <= row_axis && !ReadsWindows(matmul),
            rows.axis < row_axis ? Needs(op->getNumOperands(), rows) : Needs{rows, std::nullopt});
      })
      .Default(std::optional<Needs>());
}

Value TakeRows(mlir::OpBuilder& builder, Value value, const Rows& rows) {
  const mlir::Location location = ir::SliceOp(rows.cut.slice).getLoc();
  shape::Dims split = ir::TypeOf(value).withDim(rows.axis, rows.inner).getDims();
  split.insert(split.begin() + rows.axis, {rows.outer, rows.cut.extent});
  const Value kept = SliceAxis(builder, location, ir::ReshapeTo(builder, location, value, split),
                               rows.axis + 1, rows.cut.start, rows.cut.count);
  return ir::ReshapeTo(builder, location, kept, rows.TypeKept(value).getDims());
}

// The values that come from a checked index or divisor, and from no matmul. Computing them whole
// costs little, and finds a bad token in any row.
llvm::DenseSet<Value> CheckedValues(mlir::Block& block) {
  llvm::DenseSet<Value> checked;
  llvm::DenseSet<Value> costly;
  for (Operation& op : block) {
    const auto reads = [&](const llvm::DenseSet<Value>& values) {
      return llvm::any_of(op.getOperands(),
                          [&](Value operand) { return values.contains(operand); });
    };
    if (mlir::isa<ir::MatmulOp>(op) || reads(costly)) {
      costly.insert_range(op.getResults());
    } else if (ir::MayFault(&op) || reads(checked)) {
      checked.insert_range(op.getResults());
    }
  }
  return checked;
}

class Hoister {
 public:
  Hoister(const ir::ShapeFacts& facts, bool stops_at_matmuls)
      : facts_(facts), stops_at_matmuls_(stops_at_matmuls) {}

  bool Run(mlir::Block& block) {
    whole_ = CheckedValues(block);
    std::vector<std::pair<Operation*, Rows>> candidates;
    llvm::DenseSet<Operation*> worth_moving;
    for (Operation& op : llvm::reverse(block)) {
      const std::optional<Rows> rows = Visit(&op);
      if (!rows) continue;
      candidates.emplace_back(&op, *rows);
      if (!mlir::isa<ir::MatmulOp>(op)) continue;
      worth_moving.insert(rows->cut.slice);
      if (stops_at_matmuls_) whole_.insert_range(op.getOperands());
    }
    for (const auto& [op, rows] : llvm::reverse(candidates)) {
      if (worth_moving.contains(rows.cut.slice)) Narrow(op, rows);
    }
    for (Operation* slice : worth_moving) {
      slice->getResult(0).replaceAllUsesWith(narrowed_.at(slice->getOperand(0)));
    }
    return !worth_moving.empty();
  }

 private:
  // The rows that are all that any user reads.
  std::optional<Rows> RowsRead(Value value) const {
    if (whole_.contains(value)) return std::nullopt;
    std::optional<Rows> rows;
    for (mlir::OpOperand& use : value.getUses()) {
      const auto need = needs_.find(&use);
      if (need == needs_.end() || (rows && *rows != need->second)) return std::nullopt;
      rows = need->second;
    }
    return rows;
  }

  // Notes what `op` needs. Returns the rows to which it can be narrowed.
  std::optional<Rows> Visit(Operation* op) {
    const std::optional<Rows> rows =
        op->getNumResults() == 1 ? RowsRead(op->getResult(0)) : std::nullopt;
    // The slice's sizes may be unknown, or unchecked, in an earlier segment.
    if (rows && &facts_.At(op) == &facts_.At(rows->cut.slice)) {
      if (const std::optional<Needs> needs = NeedsFor(op, *rows, facts_.At(op))) {
        for (auto [operand, need] : llvm::zip_equal(op->getOpOperands(), *needs)) {
          if (need) needs_[&operand] = *need;
        }
        return rows;
      }
    }
    auto slice = mlir::dyn_cast<ir::SliceOp>(op);
    if (const std::optional<Rows> kept = slice ? RowsKeptBy(slice) : std::nullopt) {
      needs_[&slice.getInputMutable()] = *kept;
    }
    return std::nullopt;
  }

  void Narrow(Operation* op, const Rows& rows) {
    mlir::OpBuilder builder(op);
    llvm::SmallVector<Value> operands;
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const auto need = needs_.find(&operand);
      Value value = operand.get();
      if (need != needs_.end()) {
        value =
            narrowed_.contains(value) ? narrowed_[value] : TakeRows(builder, value, need->second);
      }
      operands.push_back(value);
    }
    const Value result = op->getResult(0);
    Operation* copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(rows.TypeKept(result));
    narrowed_[result] = copy->getResult(0);
  }

  const ir::ShapeFacts& facts_;
  const bool stops_at_matmuls_;
  llvm::DenseMap<mlir::OpOperand*, Rows> needs_;
  llvm::DenseMap<Value, Value> narrowed_;
  llvm::DenseSet<Value> whole_;
};

bool Hoist(ir::ModelOp model, bool stops_at_matmuls) {
  const ir::ShapeFacts facts(model);
  bool moved = false;
  model->walk([&](mlir::Block* block) { moved |= Hoister(facts, stops_at_matmuls).Run(*block); });
  return moved;
}

}  // namespace

bool HoistSlices(ir::ModelOp model) { return Hoist(model, /*stops_at_matmuls=*/false); }

void HoistSlicesThroughOneMatmul(ir::ModelOp model) { Hoist(model, /*stops_at_matmuls=*/true); }

}  // namespace pliant::transforms
