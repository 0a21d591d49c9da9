// The views, which only move elements.
#include "ir/verify.h"

namespace pliant::ir {

namespace {

// The axes whose dims are not 1.
llvm::SmallVector<int64_t> WideAxes(Value value) {
  llvm::SmallVector<int64_t> axes;
  for (auto [axis, dim] : llvm::enumerate(DimsOf(value))) {
    if (!dim.Is(1)) axes.push_back(axis);
  }
  return axes;
}

// If `reshape` only adds or drops dims of 1.
Value HoistAbove(BroadcastOp broadcast, ReshapeOp reshape, OpBuilder& builder) {
  const llvm::SmallVector<int64_t> from = WideAxes(broadcast);
  const llvm::SmallVector<int64_t> to = WideAxes(reshape);
  if (from.size() != to.size()) return {};
  shape::Dims dims = DimsOf(reshape);
  for (auto [before, after] : llvm::zip_equal(from, to)) {
    if (broadcast.getType().dim(before) != dims[after]) return {};
    dims[after] = DimsOf(broadcast.getInput())[before];
  }
  const Value source = ReshapeTo(builder, reshape.getLoc(), broadcast.getInput(), dims);
  return BroadcastTo(builder, broadcast.getLoc(), source, DimsOf(reshape));
}

TensorType Permuted(Value input, ArrayRef<int64_t> permutation) {
  shape::Dims dims;
  for (int64_t axis : permutation) dims.push_back(DimsOf(input)[axis]);
  return TypeOf(input).withDims(dims);
}

bool MayBroadcast(Expr from, Expr to) { return from.Is(1) || !PlainlyDiffer(from, to); }

}  // namespace

LogicalResult BroadcastOp::verify() {
  return Expect(*this,
                SameDTypeAndRank(getInput(), *this) &&
                    llvm::all_of_zip(DimsOf(getInput()), DimsOf(*this), MayBroadcast),
                "the same dtype and rank, and input dims that are the result's or 1");
}

Requirement BroadcastOp::DimRequirement() {
  Expr fits = ExprsOf(getContext()).Constant(1);
  for (auto [from, to] : llvm::zip_equal(DimsOf(getInput()), DimsOf(*this)))
    fits = shape::And(fits, shape::Or(shape::Equal(from, to), shape::Equal(from, 1)));
  return {fits, "input dims that are the result's or 1"};
}

Value BroadcastOp::Fold(OpBuilder& builder) {
  if (getInput().getType() == getType()) return getInput();
  auto inner = getInput().getDefiningOp<BroadcastOp>();
  if (!inner || !llvm::all_of_zip(DimsOf(inner.getInput()), DimsOf(*this), MayBroadcast)) return {};
  return BroadcastTo(builder, getLoc(), inner.getInput(), DimsOf(*this));
}

Index BroadcastOp::OperandIndex(const Indexing& indexing, unsigned /*operand*/, Index index) {
  for (auto [coordinate, from, to] : llvm::zip_equal(index, DimsOf(getInput()), DimsOf(*this))) {
    if (from.Is(1)) {
      coordinate = indexing.Constant(0);
    } else if (!indexing.facts().ProvesEqual(from, to)) {
      coordinate = coordinate * indexing.facts().Simplify(shape::NotEqual(from, 1));
    }
  }
  return index;
}

unsigned BroadcastOp::AlignedOperands() { return 1; }
bool BroadcastOp::KeepsAxis(int64_t axis) {
  return DimsOf(getInput())[axis] == DimsOf(*this)[axis];
}

LogicalResult ReshapeOp::verify() {
  return Expect(*this, !PlainlyDiffer(TypeOf(getInput()).elementCount(), getType().elementCount()),
                "the same number of elements");
}

Requirement ReshapeOp::DimRequirement() {
  return {shape::Equal(TypeOf(getInput()).elementCount(), getType().elementCount()),
          "the same number of elements"};
}

Value ReshapeOp::Fold(OpBuilder& builder) {
  if (getInput().getType() == getType()) return getInput();
  if (auto broadcast = getInput().getDefiningOp<BroadcastOp>()) {
    return HoistAbove(broadcast, *this, builder);
  }
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner || PlainlyDiffer(TypeOf(inner.getInput()).elementCount(), getType().elementCount())) {
    return {};
  }
  return ReshapeTo(builder, getLoc(), inner.getInput(), DimsOf(*this));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface passes it by value.
Index ReshapeOp::OperandIndex(const Indexing& indexing, unsigned /*operand*/, Index index) {
  return indexing.Reshape(index, DimsOf(*this), DimsOf(getInput()));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface passes it by value.
Index ReshapeOp::ResultIndex(const Indexing& indexing, Index index) {
  return indexing.Reshape(index, DimsOf(getInput()), DimsOf(*this));
}

void TransposeOp::build(OpBuilder& builder, mlir::OperationState& state, Value input,
                        ArrayRef<int64_t> permutation) {
  build(builder, state, Permuted(input, permutation), input, permutation);
}

TensorType TransposeOp::ResultType() { return Permuted(getInput(), getPermutation()); }

LogicalResult TransposeOp::verify() {
  if (!std::ranges::is_permutation(getPermutation(),
                                   llvm::to_vector(llvm::seq(TypeOf(getInput()).rank()))))
    return emitOpError("expects a permutation of its input's axes");
  return Expect(*this, getType() == ResultType(), "its input's dtype, and the permuted dims");
}

Value TransposeOp::Fold(OpBuilder& builder) {
  if (auto inner = getInput().getDefiningOp<TransposeOp>()) {
    llvm::SmallVector<int64_t> composed;
    for (int64_t axis : getPermutation()) composed.push_back(inner.getPermutation()[axis]);
    return TransposeOp::create(builder, getLoc(), inner.getInput(), composed);
  }
  llvm::SmallVector<int64_t> moved;
  for (int64_t axis : WideAxes(*this)) moved.push_back(getPermutation()[axis]);
  if (!llvm::is_sorted(moved)) return {};
  return ReshapeTo(builder, getLoc(), getInput(), DimsOf(*this));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface passes it by value.
Index TransposeOp::OperandIndex(const Indexing& /*indexing*/, unsigned /*operand*/, Index index) {
  return Moved<Expr>(index, getPermutation(), getType().rank(), {});
}

Index TransposeOp::ResultIndex(const Indexing& /*indexing*/, Index index) {
  Index result;
  for (int64_t axis : getPermutation()) result.push_back(index[axis]);
  return result;
}

void TransposeOp::MoveAxes(ArrayRef<int64_t> to, int64_t rank) {
  auto moved = llvm::to_vector(llvm::seq(rank));
  for (auto [place, from] : llvm::zip_equal(to, getPermutation())) moved[place] = to[from];
  setPermutation(moved);
}

LogicalResult SliceOp::verify() {
  return Expect(*this,
                SameDTypeAndRank(getInput(), *this) && getStarts().size() == getType().rank() &&
                    getSteps().size() == getType().rank(),
                "the same dtype and rank, and a start and a step for each axis");
}

Requirement SliceOp::DimRequirement() {
  Expr fits = ExprsOf(getContext()).Constant(1);
  for (auto [start, step, count, size] :
       llvm::zip_equal(getStarts(), getSteps(), DimsOf(*this), DimsOf(getInput()))) {
    if (count == size && start.Is(0) && step.Is(1)) continue;
    for (Expr end : {start, start + (count - 1) * step})
      fits = shape::And(fits, shape::And(shape::LessEqual(0, end), shape::Less(end, size)));
  }
  return {UnlessEmpty(*this, fits), "to stay within its input"};
}

Value SliceOp::Fold(OpBuilder& /*builder*/) { return InputIfEveryAxisIsKept(*this); }

Index SliceOp::OperandIndex(const Indexing& /*indexing*/, unsigned /*operand*/, Index index) {
  for (auto [at, start, step] : llvm::zip_equal(index, getStarts(), getSteps()))
    at = start + at * step;
  return index;
}

unsigned SliceOp::AlignedOperands() { return 1; }

bool SliceOp::KeepsAxis(int64_t axis) {
  const Expr dim = getType().dim(axis);
  return getStarts()[axis].Is(0) && dim == DimsOf(getInput())[axis] &&
         (getSteps()[axis].Is(1) || dim.Is(1));
}

void SliceOp::MoveAxes(ArrayRef<int64_t> to, int64_t rank) {
  setStarts(Moved(getStarts(), to, rank, ExprsOf(getContext()).Constant(0)));
  setSteps(Moved(getSteps(), to, rank, ExprsOf(getContext()).Constant(1)));
}

LogicalResult WindowOp::verify() {
  const ArrayRef<Expr> from = DimsOf(getInput());
  const ArrayRef<Expr> to = DimsOf(*this);
  return Expect(*this,
                IsAxis(getAxis(), getInput()) && to.size() == from.size() + 1 &&
                    from.take_front(getAxis()) == to.take_front(getAxis()) &&
                    from.drop_front(getAxis() + 1) == to.drop_front(getAxis() + 2),
                "the input's dims, with two dims in place of its axis");
}

Requirement WindowOp::DimRequirement() {
  const Expr last = (getType().dim(getAxis()) - 1) * getStride() +
                    (getType().dim(getAxis() + 1) - 1) * getDilation();
  return {UnlessEmpty(*this, shape::Less(last, DimsOf(getInput())[getAxis()])),
          "to stay within its input"};
}

Index WindowOp::OperandIndex(const Indexing& /*indexing*/, unsigned /*operand*/, Index index) {
  const auto at = index.begin() + getAxis();
  at[0] = at[0] * getStride() + at[1] * getDilation();
  index.erase(at + 1);
  return index;
}

void WindowOp::MoveAxes(ArrayRef<int64_t> to, int64_t /*rank*/) { setAxis(to[getAxis()]); }

}  // namespace pliant::ir
