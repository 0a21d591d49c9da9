#include "compiler/padding/proof/steps.h"

#include "ir/kernels/ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "shape_analysis/status.h"

namespace pliant::padding {

Layout StepRules::LayoutOrPlain(Value value) const {
  return LayoutOf(value) != nullptr ? *LayoutOf(value) : PlainLayout(ir::DimsOf(value));
}

absl::StatusOr<Step> StepRules::Follow(Operation* op) {
  if (ir::IsPointwise(op)) return StepOfPointwise(op);
  for (Value operand : op->getOperands()) open_broadcasts_.erase(operand);
  return llvm::TypeSwitch<Operation*, absl::StatusOr<Step>>(op)
      .Case<ir::BroadcastOp, ir::ReshapeOp, ir::TransposeOp, ir::SliceOp, ir::ConcatOp,
            ir::ReduceOp, ir::MatmulOp>([&](auto known) { return StepOf(known); })
      .Case([](ir::WindowOp) { return Refusal("slides a window over the rows"); })
      .Case(
          [](ir::pk::LaunchOp) { return Refusal("is a custom operator, which may mix the rows"); })
      .Default([&](Operation*) -> absl::StatusOr<Step> {
        auto other = mlir::dyn_cast<ir::Primitive>(op);
        if (!other || other.AlignedOperands() != 1 || ir::MayFault(op))
          return Refusal("picks or moves elements by their values");
        return Resized(op, [&](int64_t axis) { return other.KeepsAxis(axis); });
      });
}

// The one way in which the operands with positions divide the axis, where `axis_of` says which
// it is in each.
absl::StatusOr<Axis> StepRules::CommonAxis(llvm::ArrayRef<std::pair<Value, int64_t>> uses) const {
  const Axis* common = nullptr;
  for (auto [value, axis] : uses) {
    if (LayoutOf(value) == nullptr || IsOpen(value, axis)) continue;
    if (common != nullptr && *common != (*LayoutOf(value))[axis]) {
      return Refusal("combines rows that may be of different tokens");
    }
    common = &(*LayoutOf(value))[axis];
  }
  if (common != nullptr) return *common;
  return AxisOf(Role::kPlain, ir::DimsOf(uses[0].first)[uses[0].second]);
}

absl::StatusOr<Axis> StepRules::CommonAxis(mlir::ValueRange values, int64_t axis) const {
  llvm::SmallVector<std::pair<Value, int64_t>> uses;
  for (Value value : values) uses.emplace_back(value, axis);
  return CommonAxis(uses);
}

// An axis that a broadcast has made takes its role from the first map that uses it.
bool StepRules::IsOpen(Value value, int64_t axis) const {
  return open_broadcasts_.contains(value) &&
         ir::DimsOf(value.getDefiningOp()->getOperand(0))[axis].Is(1);
}

absl::StatusOr<Step> StepRules::StepOfPointwise(Operation* op) {
  if (ir::MayFault(op)) return Refusal("divides integers, and so must check every row");
  Layout layout;
  for (int64_t axis = 0; axis < ir::TypeOf(op->getResult(0)).rank(); ++axis) {
    PLIANT_ASSIGN_OR_RETURN(layout.emplace_back(), CommonAxis(op->getOperands(), axis));
  }
  for (Value operand : op->getOperands()) {
    if (!open_broadcasts_.erase(operand)) continue;
    Step& broadcast = steps_[operand.getDefiningOp()];
    broadcast.result = layout;
    broadcast.needs_sequence |= Count(layout, Role::kPosition) == 2;
  }
  return Step{layout, {op->getNumOperands(), layout}};
}

// For an op whose result has its first operand's axes, but for the plain ones that it resizes.
absl::StatusOr<Step> StepRules::Resized(Operation* op,
                                        llvm::function_ref<bool(int64_t)> keeps) const {
  const Layout* input = LayoutOf(op->getOperand(0));
  if (llvm::any_of(op->getOperands().drop_front(), [&](Value other) { return LayoutOf(other); }))
    return Refusal("fills from a row");
  Step step = {*input, {op->getNumOperands(), std::nullopt}};
  step.operands[0] = *input;
  for (auto [axis, dim] : llvm::enumerate(ir::DimsOf(op->getResult(0)))) {
    if (keeps(axis)) continue;
    if (!IsPlain(step.result[axis])) return Refusal("works along the sequence or the batch");
    step.result[axis] = AxisOf(Role::kPlain, dim);
  }
  return step;
}

absl::StatusOr<Step> StepRules::StepOf(ir::BroadcastOp broadcast) {
  open_broadcasts_.insert(broadcast);
  return Resized(broadcast, [&](int64_t axis) {
    return facts_.ProvesEqual(ir::DimsOf(broadcast.getInput())[axis],
                              broadcast.getType().dim(axis));
  });
}

absl::StatusOr<Step> StepRules::StepOf(ir::SliceOp slice) {
  std::vector<int64_t> picked;
  PLIANT_ASSIGN_OR_RETURN(Step step, Resized(slice, [&](int64_t axis) {
                            if (slice.KeepsAxis(axis)) return true;
                            if (!ReadsOnePosition(slice, axis)) return false;
                            picked.push_back(axis);
                            return true;
                          }));
  for (const int64_t axis : picked) {
    step.result[axis] = AxisOf(Role::kPlain, slice.getType().dim(axis));
    step.needs_sequence = true;
  }
  return step;
}

absl::StatusOr<Step> StepRules::StepOf(ir::ReshapeOp reshape) const {
  const Layout& input = *LayoutOf(reshape.getInput());
  const std::optional<Layout> result = Regroup(input, ir::DimsOf(reshape), facts_);
  if (!result) return Refusal("divides the sequence or the batch into parts");
  return Step{*result, {input}};
}

absl::StatusOr<Step> StepRules::StepOf(ir::TransposeOp transpose) const {
  Step step = {{}, {*LayoutOf(transpose.getInput())}};
  for (int64_t axis : transpose.getPermutation()) step.result.push_back((*step.operands[0])[axis]);
  return step;
}

absl::StatusOr<Step> StepRules::StepOf(ir::ConcatOp concat) const {
  const auto joined = static_cast<int64_t>(concat.getAxis());
  Step step = {PlainLayout(ir::DimsOf(concat))};
  for (int64_t axis = 0; axis < concat.getType().rank(); ++axis) {
    if (axis == joined) continue;
    PLIANT_ASSIGN_OR_RETURN(step.result[axis], CommonAxis(concat.getInputs(), axis));
  }
  for (Value part : concat.getInputs()) {
    Layout& layout = *step.operands.emplace_back(step.result);
    layout[joined] = LayoutOrPlain(part)[joined];
    if (!IsPlain(layout[joined])) return Refusal("lengthens the sequence or the batch");
  }
  return step;
}

absl::StatusOr<Step> StepRules::StepOf(ir::ReduceOp reduce) {
  const Layout& input = *LayoutOf(reduce.getInput());
  Step step = {input, {input}};
  for (int64_t axis : reduce.getAxes()) {
    step.result[axis] = {};
    if (Count(input[axis], Role::kBatch) > 0) return Refusal("mixes the sequences of a batch");
    if (Count(input[axis], Role::kPosition) == 0) continue;
    if (step.needs_sequence) return Refusal("combines the rows of a sequence along two axes");
    PLIANT_RETURN_IF_ERROR(CombinePositions(reduce, input, axis));
    step.needs_sequence = true;
  }
  return step;
}

absl::StatusOr<Step> StepRules::StepOf(ir::MatmulOp matmul) {
  const Value lhs = matmul.getLhs();
  const Value rhs = matmul.getRhs();
  const int64_t rows = matmul.getType().rank() - 2;
  const int64_t columns = rows + 1;
  Layout left = LayoutOrPlain(lhs);
  Layout right = LayoutOrPlain(rhs);
  for (int64_t axis = 0; axis < rows; ++axis) {
    PLIANT_ASSIGN_OR_RETURN(left[axis], CommonAxis(matmul->getOperands(), axis));
    right[axis] = left[axis];
  }
  PLIANT_ASSIGN_OR_RETURN(left[columns], CommonAxis({{lhs, columns}, {rhs, rows}}));
  const Axis& summed = right[rows] = left[columns];
  Layout result = left;
  result[columns] = right[columns];
  if (rows == 0 && LayoutOf(rhs) == nullptr && IsPlain(summed))
    return Step{result, {left, std::nullopt}};
  if (Count(summed, Role::kBatch) > 0) return Refusal("mixes the sequences of a batch");
  if (!IsPlain(summed)) PLIANT_RETURN_IF_ERROR(CombinePositions(matmul, left, right));
  return Step{result, {left, right}, /*needs_sequence=*/true};
}

Value SharedByTokens(Value value, const Layout& layout) {
  auto broadcast = value.getDefiningOp<ir::BroadcastOp>();
  const auto is_shared = [](const Axis& axis, Expr dim) { return IsPlain(axis) || dim.Is(1); };
  const bool shared =
      broadcast && llvm::all_of_zip(layout, ir::DimsOf(broadcast.getInput()), is_shared);
  return shared ? Value(broadcast.getInput()) : Value();
}

}  // namespace pliant::padding
