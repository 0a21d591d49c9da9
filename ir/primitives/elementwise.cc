// The sources, and the element-wise primitives other than pl.map.
#include "ir/data.h"
#include "ir/verify.h"

namespace pliant::ir {

void ConstantOp::build(OpBuilder& builder, mlir::OperationState& state, DataAttr data,
                       ArrayRef<int64_t> dims) {
  shape::Dims exprs;
  for (int64_t dim : dims) exprs.push_back(ExprsOf(builder.getContext()).Constant(dim));
  build(builder, state, TensorType::get(builder.getContext(), data.getDtype(), exprs), data);
}

LogicalResult ConstantOp::verify() {
  if (mlir::isa_and_nonnull<FusionOp>((*this)->getParentOp()) && ElementCount(getData()) != 1) {
    return emitOpError("must be an operand of the fusion, unless it has one element");
  }
  const std::optional<std::vector<int64_t>> dims = getType().staticDims();
  const int64_t count = ElementCount(getData());
  if (getPacked() && dims && dims->size() == 2 && DTypeOf(*this) == DType::kU4) {
    const int64_t columns = dims->back();
    return Expect(*this,
                  getData().getDtype() == DType::kU8 && columns > 0 && count % columns == 0 &&
                      count / columns * 2 >= dims->front(),
                  "as many bytes for each column, which hold it");
  }
  return Expect(*this,
                getType().getDtype() == getData().getDtype() && dims &&
                    getType().elementCount().Is(count) &&
                    (!getPacked() || (dims->size() == 2 && ByteSize(DTypeOf(*this)) <= 4)),
                "a static type that matches its data, and a matrix if packed");
}

void DimOp::build(OpBuilder& builder, mlir::OperationState& state, Expr value) {
  build(builder, state, TensorType::get(builder.getContext(), DType::kI64, {}), value);
}

LogicalResult DimOp::verify() {
  return Expect(*this, getType().rank() == 0 && DTypeOf(*this) == DType::kI64, "an i64 of rank 0");
}

LogicalResult IotaOp::verify() {
  return Expect(*this, IsAxis(getAxis(), *this) && DTypeOf(*this) == DType::kI64,
                "an i64 result that has its axis");
}

Index IotaOp::CoordinatesUsed(const Indexing& /*indexing*/, const Index& index) {
  return {index[getAxis()]};
}

LogicalResult PadOp::verify() {
  return Expect(*this,
                SameDTypeAndRank(getInput(), *this) && getLow().size() == getType().rank() &&
                    getFill().getType() == getType().withDims({}),
                "the same dtype and rank, a low pad for each axis, and a fill of rank 0");
}

Value PadOp::Fold(OpBuilder& /*builder*/) { return InputIfEveryAxisIsKept(*this); }

Index PadOp::OperandIndex(const Indexing& /*indexing*/, unsigned operand, Index index) {
  if (operand == 1) return {};
  for (auto [at, low] : llvm::zip_equal(index, getLow())) at = at - low;
  return index;
}

Index PadOp::CoordinatesUsed(const Indexing& /*indexing*/, const Index& index) {
  Index tested;
  for (auto [axis, at] : llvm::enumerate(index)) {
    if (!KeepsAxis(axis)) tested.push_back(at);
  }
  return tested;
}

bool PadOp::Repeats(unsigned operand) { return operand == 1; }
unsigned PadOp::AlignedOperands() { return 1; }

bool PadOp::KeepsAxis(int64_t axis) {
  return getLow()[axis].Is(0) && DimsOf(getInput())[axis] == getType().dim(axis);
}

void PadOp::MoveAxes(ArrayRef<int64_t> to, int64_t rank) {
  setLow(Moved(getLow(), to, rank, ExprsOf(getContext()).Constant(0)));
}

static Expr TotalSize(ConcatOp concat, mlir::ValueRange parts) {
  shape::Dims sizes;
  for (Value part : parts) sizes.push_back(DimsOf(part)[concat.getAxis()]);
  return ExprsOf(concat.getContext()).Sum(sizes);
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty() || !IsAxis(getAxis(), *this))
    return emitOpError("expects operands and one of their axes");
  const Expr size = getType().dim(getAxis());
  for (Value input : getInputs()) {
    if (!SameDTypeAndRank(input, *this)) return emitOpError("expects one dtype and rank");
    if (TypeOf(input).withDim(getAxis(), size) != getType())
      return emitOpError("expects identical other dims");
  }
  return Expect(*this, !PlainlyDiffer(TotalSize(*this, getInputs()), size), "the sum of the sizes");
}

Requirement ConcatOp::DimRequirement() {
  return {shape::Equal(TotalSize(*this, getInputs()), getType().dim(getAxis())),
          "the sum of the sizes"};
}

Value ConcatOp::Fold(OpBuilder& builder) {
  llvm::SmallVector<Value> kept;
  for (Value input : getInputs()) {
    if (!DimsOf(input)[getAxis()].Is(0)) kept.push_back(input);
  }
  if (kept.empty()) kept.push_back(getInputs().front());
  if (kept.size() == 1) return ReshapeTo(builder, getLoc(), kept.front(), DimsOf(*this));
  if (kept.size() == getInputs().size()) return {};
  return ConcatOp::create(builder, getLoc(), getType(), kept, getAxis());
}

Index ConcatOp::OperandIndex(const Indexing& /*indexing*/, unsigned operand, Index index) {
  index[getAxis()] = index[getAxis()] - TotalSize(*this, getInputs().take_front(operand));
  return index;
}

Index ConcatOp::CoordinatesUsed(const Indexing& /*indexing*/, const Index& index) {
  return {index[getAxis()]};
}

unsigned ConcatOp::AlignedOperands() { return getNumOperands(); }
bool ConcatOp::KeepsAxis(int64_t axis) { return axis != getAxis(); }
void ConcatOp::MoveAxes(ArrayRef<int64_t> to, int64_t /*rank*/) { setAxis(to[getAxis()]); }

LogicalResult NibblesOp::verify() {
  return Expect(*this,
                DTypeOf(getInput()) == DType::kU8 && IsNibble(DTypeOf(*this)) &&
                    !DimRequirement().condition.Is(0),
                "u8 bytes, and an i4 or a u4 for each half of them");
}

Requirement NibblesOp::DimRequirement() {
  const Expr bytes = shape::CeilDiv(getType().elementCount(), 2);
  return {shape::Equal(TypeOf(getInput()).elementCount(), bytes), "a byte for each two elements"};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface passes it by value.
Index NibblesOp::OperandIndex(const Indexing& indexing, unsigned /*operand*/, Index index) {
  const ArrayRef<Expr> bytes = DimsOf(getInput());
  return indexing.Reshape(shape::FloorDiv(indexing.Flatten(index, DimsOf(*this)), 2),
                          indexing.Product(bytes), bytes);
}

Index NibblesOp::CoordinatesUsed(const Indexing& indexing, const Index& index) {
  return {indexing.Flatten(index, DimsOf(*this))};
}

TensorType NibblesOp::ResultType() { return getType(); }
// Each half of a byte is read once, which is all that the cost of a kernel depends on.
bool NibblesOp::Repeats(unsigned /*operand*/) { return false; }
int64_t NibblesOp::InstructionCount() { return 0; }

LogicalResult GatherOp::verify() {
  const auto is_index = [&](Value index) {
    return DimsOf(index) == DimsOf(*this) &&
           (DTypeOf(index) == DType::kI32 || DTypeOf(index) == DType::kI64);
  };
  const auto is_source = [&](int64_t axis) { return axis == -1 || IsAxis(axis, *this); };
  return Expect(*this,

                getSources().size() == TypeOf(getInput()).rank() &&
                    llvm::count(getSources(), -1) == getIndices().size() &&
                    llvm::all_of(getSources(), is_source) && llvm::all_of(getIndices(), is_index),
                "a source for each input axis, and indices with the result's dims for each -1");
}

Requirement GatherOp::DimRequirement() {
  Expr fits = ExprsOf(getContext()).Constant(1);
  for (auto [source, size] : llvm::zip_equal(getSources(), DimsOf(getInput()))) {
    if (source >= 0) fits = shape::And(fits, shape::LessEqual(getType().dim(source), size));
  }
  return {UnlessEmpty(*this, fits), "to stay within its input on the axes that have no index"};
}

Index GatherOp::OperandIndex(const Indexing& indexing, unsigned operand, Index index) {
  if (operand > 0) return index;
  shape::Dims positions;
  for (auto [source, dim] : llvm::zip_equal(getSources(), DimsOf(getInput()))) {
    if (source < 0) positions.push_back(indexing.NewVariable(dim));
  }
  return indexing.GatheredIndex(*this, index, positions);
}

bool GatherOp::Repeats(unsigned operand) {
  return operand == 0 || llvm::count(getOperands(), getOperand(operand)) > 1;
}

// The order of several indices would have to change with that of the axes.
unsigned GatherOp::AlignedOperands() {
  const auto stays = [&](int64_t axis) {
    return getSources()[axis] < 0 || getSources()[axis] == axis;
  };
  const int64_t rank = TypeOf(getInput()).rank();
  return getIndices().size() == 1 && rank == getType().rank() &&
                 llvm::all_of(llvm::seq(rank), stays)
             ? 2
             : 0;
}

void GatherOp::MoveAxes(ArrayRef<int64_t> to, int64_t rank) {
  auto moved = llvm::to_vector(llvm::seq(rank));
  for (auto [place, from] : llvm::zip_equal(to, getSources()))
    moved[place] = from < 0 ? from : to[from];
  setSources(moved);
}

llvm::StringRef GatherOp::FaultMessage() {
  return getNonnegative() ? "reads index {0}, which is outside its table of {1} rows; valid "
                            "indices are in the range [0, {1})"
                          : "reads index {0}, which is outside its table of {1} rows; valid "
                            "indices are in the range [-{1}, {1})";
}

}  // namespace pliant::ir
