// The primitives that combine many elements: the scheduled ones, and the library calls.
#include "ir/verify.h"

namespace pliant::ir {

namespace {

bool IsAccumulable(DType dtype) {
  return IsInteger(dtype) || dtype == DType::kF32 || dtype == DType::kF64;
}

TensorType Reduced(Value input, ArrayRef<int64_t> axes) {
  shape::Dims dims = DimsOf(input);
  for (int64_t axis : axes) dims[axis] = ExprsOf(input.getContext()).Constant(1);
  return TypeOf(input).withDims(dims);
}

TensorType Multiplied(Value lhs, Value rhs) {
  const TensorType type = TypeOf(lhs).withDim(TypeOf(lhs).rank() - 1, DimsOf(rhs).back());
  return type.withDtype(IsFloat(DTypeOf(lhs)) ? DType::kF32 : DType::kI32);
}

bool IsMultipliedFloat(DType dtype) { return dtype == DType::kF32 || IsHalf(dtype); }

bool HasMatmulDTypes(MatmulOp matmul) {
  const DType lhs = DTypeOf(matmul.getLhs());
  const DType rhs = DTypeOf(matmul.getRhs());
  if (DTypeOf(matmul) == DType::kI32) {
    return (lhs == DType::kU8 && rhs == DType::kI8) || (lhs == DType::kI32 && rhs == lhs);
  }
  return DTypeOf(matmul) == DType::kF32 && IsMultipliedFloat(lhs) &&
         (matmul.scales() ? rhs == DType::kU4 || rhs == DType::kU8 : IsMultipliedFloat(rhs));
}

bool HasMatmulParameters(MatmulOp matmul) {
  constexpr int64_t kGroup = 16;
  const int64_t block = matmul.getBlock();
  if (matmul.getParameters().empty()) return block == 0;
  if (!matmul.getPacked() || block <= 0) return false;
  const ArrayRef<Expr> rhs = DimsOf(matmul.getRhs());
  if (const Value runs = matmul.runs()) {
    const shape::Dims dims = {shape::CeilDiv(rhs[1], kGroup),
                              shape::CeilDiv(rhs[0], 4 * kGroup) * kGroup};
    return matmul.getParameters().size() == 1 && block % 4 == 0 &&
           TypeOf(runs) == TypeOf(runs).withDims(dims).withDtype(DType::kU8);
  }
  const TensorType scales = TypeOf(matmul.scales());
  const shape::Dims dims = {shape::CeilDiv(rhs[1], kGroup), shape::CeilDiv(rhs[0], block),
                            ExprsOf(matmul.getContext()).Constant(kGroup)};
  return block % kGroup == 0 && matmul.getParameters().size() <= 2 &&
         IsMultipliedFloat(scales.getDtype()) && scales == scales.withDims(dims) &&
         (!matmul.zeroPoints() || TypeOf(matmul.zeroPoints()) == scales.withDtype(DType::kU8));
}

}  // namespace

void ReduceOp::build(OpBuilder& builder, mlir::OperationState& state, ReduceKind kind, Value input,
                     ArrayRef<int64_t> axes) {
  build(builder, state, Reduced(input, axes), kind, input, axes);
}

LogicalResult ReduceOp::verify() {
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= std::exchange(previous, axis) || !IsAxis(axis, getInput()))
      return emitOpError("has bad axes");
  }
  return Expect(*this, IsAccumulable(DTypeOf(*this)), "an integer, f32 or f64 result");
}

// It changes nothing if it is over no axes, or over dims of 1.
Value ReduceOp::Fold(OpBuilder& /*builder*/) {
  return getInput().getType() == getType() ? Value(getInput()) : Value();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface passes it by value.
Index ReduceOp::OperandIndex(const Indexing& indexing, unsigned /*operand*/, Index index) {
  const shape::Dims dims = ReducedDims(*this);
  return indexing.ReducedIndex(*this, index, indexing.NewIndex(dims), dims);
}

TensorType ReduceOp::ResultType() { return Reduced(getInput(), getAxes()); }
unsigned ReduceOp::AlignedOperands() { return 1; }
bool ReduceOp::KeepsAxis(int64_t axis) { return !llvm::is_contained(getAxes(), axis); }

void ReduceOp::MoveAxes(ArrayRef<int64_t> to, int64_t /*rank*/) {
  auto axes = llvm::map_to_vector(getAxes(), [&](int64_t axis) { return to[axis]; });
  llvm::sort(axes);
  setAxes(axes);
}

LogicalResult ScanOp::verify() {
  return Expect(*this, IsAccumulable(DTypeOf(*this)) && IsAxis(getAxis(), *this),
                "an integer, f32 or f64 result, and one of its axes");
}

TensorType ScanOp::ResultType() { return TypeOf(getInput()); }
// The running total spares it a second read.
bool ScanOp::Repeats(unsigned /*operand*/) { return false; }
unsigned ScanOp::AlignedOperands() { return 1; }
bool ScanOp::KeepsAxis(int64_t axis) { return axis != getAxis(); }
void ScanOp::MoveAxes(ArrayRef<int64_t> to, int64_t /*rank*/) { setAxis(to[getAxis()]); }

void MatmulOp::build(OpBuilder& builder, mlir::OperationState& state, Value lhs, Value rhs,
                     Precision precision) {
  build(builder, state, Multiplied(lhs, rhs), lhs, rhs, mlir::ValueRange(), /*packed=*/false,
        precision);
}

LogicalResult MatmulOp::verify() {
  const ArrayRef<Expr> lhs = DimsOf(getLhs());
  const ArrayRef<Expr> rhs = DimsOf(getRhs());
  const ArrayRef<Expr> result = DimsOf(*this);
  if (!HasMatmulDTypes(*this)) return emitOpError("does not take these dtypes");
  if (result.size() < 2 || lhs.size() != result.size() || rhs.size() != result.size() ||
      lhs.drop_back() != result.drop_back() || rhs.drop_back(2) != result.drop_back(2) ||
      rhs.back() != result.back() || lhs.back() != rhs[rhs.size() - 2] ||
      (getPacked() && rhs.size() != 2)) {
    return emitOpError("expects [batch..., M, K] x [batch..., K, N] -> [batch..., M, N]");
  }
  return Expect(*this, HasMatmulParameters(*this), "scales and zero points that fit its blocks");
}

TensorType MatmulOp::ResultType() { return Multiplied(getLhs(), getRhs()); }
// Its schedule counts the products, and reading a finished sum is free.
int64_t MatmulOp::InstructionCount() { return 0; }
Expr MatmulOp::Flops() { return 2 * getType().elementCount() * DimsOf(getLhs()).back(); }

LogicalResult StageOp::verify() {
  return Expect(*this, mlir::isa<FusionOp>((*this)->getParentOp()), "to be in a fusion");
}

Index StageOp::OperandIndex(const Indexing& /*indexing*/, unsigned /*operand*/, Index index) {
  return index;
}

TensorType StageOp::ResultType() { return TypeOf(getInput()); }
Expr StageOp::Flops() { return ExprsOf(getContext()).Constant(0); }

LogicalResult ScatterOp::verify() {
  return Expect(*this,
                DTypeOf(getUpdates()) == DTypeOf(*this) && DTypeOf(getPositions()) == DType::kI64 &&
                    DimsOf(getPositions()) ==
                        DimsOf(getUpdates()).take_front(TypeOf(getPositions()).rank()) &&
                    (!getCombine() || IsAccumulable(DTypeOf(*this))),
                "updates of its dtype, and an i64 position for each update or run of them");
}

TensorType ScatterOp::ResultType() { return TypeOf(getInput()); }

LogicalResult AppendOp::verify() {
  const auto fits = [&](Value part) {
    return SameDTypeAndRank(part, *this) &&
           TypeOf(part).withDim(getAxis(), getType().dim(getAxis())) == getType();
  };
  const ArrayRef<Expr> starts = DimsOf(getStarts());
  return Expect(*this,
                IsAxis(getAxis(), *this) && fits(getInput()) && fits(getRows()) &&
                    DTypeOf(getStarts()) == DType::kI64 &&
                    (starts.empty() || (getAxis() > 0 && starts == DimsOf(*this).take_front())),
                "identical dims but on its axis, and one i64 start or one for each of axis 0");
}

Requirement AppendOp::DimRequirement() {
  return {shape::And(shape::LessEqual(getHeld(), DimsOf(getInput())[getAxis()]),
                     shape::LessEqual(getLength(), getType().dim(getAxis()))),
          "an input with room for `held` rows, and a result with room for `length`"};
}

LogicalResult ArgSortOp::verify() {
  if (!IsAxis(getAxis(), *this) || !IsAxis(getAxis(), getInput()))
    return emitOpError("expects one of its input's axes");
  return Expect(*this, getType() == ResultType(), "an i64 result with the input's other dims");
}

TensorType ArgSortOp::ResultType() {
  return TypeOf(getInput()).withDim(getAxis(), getType().dim(getAxis())).withDtype(DType::kI64);
}

Requirement ArgSortOp::DimRequirement() {
  const Expr fits = shape::LessEqual(getType().dim(getAxis()), DimsOf(getInput())[getAxis()]);
  return {UnlessEmpty(*this, fits), "no more positions than its input has"};
}

LogicalResult TruePositionsOp::verify() {
  return Expect(*this, DTypeOf(getInput()) == DType::kBool && getType().rank() == 1,
                "a bool input and a result of rank 1");
}

TensorType TruePositionsOp::ResultType() { return getType().withDtype(DType::kI64); }

Requirement TruePositionsOp::DimRequirement() {
  return {shape::LessEqual(getType().dim(0), TypeOf(getInput()).elementCount()),
          "no more positions than its input has"};
}

}  // namespace pliant::ir
