// The ops' verifiers. They see no facts, so a derived dim passes unless it is plainly wrong.
#include "ir/data.h"
#include "ir/ops.h"

namespace pliant::ir {
namespace {

using mlir::LogicalResult;
using shape::Expr;

LogicalResult Expect(mlir::Operation* op, bool holds, llvm::StringRef what) {
  return holds ? mlir::success() : op->emitOpError("expects ") << what;
}

bool MayEqual(Expr a, Expr b) { return !shape::Equal(a, b).Is(0); }

bool IsAxis(int64_t axis, mlir::Value value) { return axis >= 0 && axis < TypeOf(value).rank(); }

bool SameDTypeAndRank(mlir::Value a, mlir::Value b) {
  return DTypeOf(a) == DTypeOf(b) && TypeOf(a).rank() == TypeOf(b).rank();
}

bool IsAccumulable(DType dtype) {
  return IsInteger(dtype) || dtype == DType::kF32 || dtype == DType::kF64;
}

bool AreSymbols(llvm::ArrayRef<Expr> exprs) {
  return llvm::all_of(exprs, [](Expr expr) { return expr.kind() == shape::ExprKind::kSymbol; });
}

size_t Arity(MapKind kind) {
  if (kind == MapKind::kSelect || kind == MapKind::kDequantize) return 3;
  return kind <= MapKind::kAbs || kind == MapKind::kNot || kind == MapKind::kBitCast ? 1 : 2;
}

bool Accepts(MapKind kind, DType dtype) {
  if (kind == MapKind::kCast || kind == MapKind::kEq || kind == MapKind::kSelect) return true;
  if (kind == MapKind::kDequantize) return dtype == DType::kF32 || dtype == DType::kI32;
  if (kind <= MapKind::kRound) return IsFloat(dtype);
  if (kind == MapKind::kMod) return IsInteger(dtype);
  if (kind >= MapKind::kNot && kind <= MapKind::kXor) return !IsFloat(dtype);
  if (kind == MapKind::kShl || kind == MapKind::kShr) return IsUnsignedInteger(dtype);
  return dtype != DType::kBool;
}

DType OperandDType(MapOp map, size_t position) {
  if (map.getKind() == MapKind::kSelect && position == 0) return DType::kBool;
  const DType values = DTypeOf(map.getInputs().front());
  if (map.getKind() != MapKind::kDequantize || position == 2) {
    return DTypeOf(map.getInputs().back());
  }
  return IsInteger(values) ? values : DType::kI8;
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
  const llvm::ArrayRef<Expr> rhs = DimsOf(matmul.getRhs());
  if (const mlir::Value runs = matmul.runs()) {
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

// Whether each of `values` can become the value of the same position in `targets`.
bool Flow(mlir::ValueRange values, mlir::ValueRange targets) {
  return values.size() == targets.size() && llvm::all_of_zip(values, targets, SameDTypeAndRank);
}

template <typename Terminator>
Terminator TerminatorOf(mlir::Region& region) {
  return region.front().empty() ? Terminator() : mlir::dyn_cast<Terminator>(region.front().back());
}

}  // namespace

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

LogicalResult DimOp::verify() {
  return Expect(*this, getType().rank() == 0 && DTypeOf(*this) == DType::kI64, "an i64 of rank 0");
}

LogicalResult IotaOp::verify() {
  return Expect(*this, IsAxis(getAxis(), *this) && DTypeOf(*this) == DType::kI64,
                "an i64 result that has its axis");
}

LogicalResult MapOp::verify() {
  const MapKind kind = getKind();
  if (getInputs().size() != Arity(kind)) return emitOpError("has the wrong number of operands");
  const DType dtype = DTypeOf(getInputs().back());
  if (!Accepts(kind, dtype)) return emitOpError("does not take ") << stringifyDType(dtype);
  for (auto [i, input] : llvm::enumerate(getInputs())) {
    const DType wanted = OperandDType(*this, i);
    if (input.getType() != getType().withDtype(wanted)) {
      return emitOpError("expects operand ") << i << " to be " << getType().withDtype(wanted);
    }
  }
  if (kind == MapKind::kBitCast) {
    return Expect(*this,
                  ByteSize(dtype) >= 4 && ByteSize(dtype) == ByteSize(DTypeOf(*this)) &&
                      IsFloat(dtype) != IsFloat(DTypeOf(*this)),
                  "f32 or f64 on one side, and an integer of its width on the other");
  }
  const bool compares = kind >= MapKind::kEq && kind <= MapKind::kLe;
  return Expect(*this,
                kind == MapKind::kCast || DTypeOf(*this) == (compares ? DType::kBool : dtype),
                "another result dtype");
}

LogicalResult BroadcastOp::verify() {
  const auto fits = [](Expr from, Expr to) {
    return !from.constant() || !to.constant() || from.Is(1) || from == to;
  };
  return Expect(*this,
                SameDTypeAndRank(getInput(), *this) &&
                    llvm::all_of_zip(DimsOf(getInput()), DimsOf(*this), fits),
                "the same dtype and rank, and input dims that are the result's or 1");
}

LogicalResult ReshapeOp::verify() {
  const Expr from = TypeOf(getInput()).elementCount();
  const Expr to = getType().elementCount();
  return Expect(
      *this,
      DTypeOf(getInput()) == DTypeOf(*this) && (!from.constant() || !to.constant() || from == to),
      "the same dtype and number of elements");
}

LogicalResult TransposeOp::verify() {
  const llvm::ArrayRef<int64_t> axes = getPermutation();
  const auto all = llvm::to_vector(llvm::seq(getType().rank()));
  if (!SameDTypeAndRank(getInput(), *this) ||
      !std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end())) {
    return emitOpError("expects a permutation of its input's axes");
  }
  const auto moved = [&](int64_t axis, Expr dim) { return DimsOf(getInput())[axis] == dim; };
  return Expect(*this, llvm::all_of_zip(axes, DimsOf(*this), moved), "the permuted dims");
}

LogicalResult SliceOp::verify() {
  return Expect(*this,
                SameDTypeAndRank(getInput(), *this) && getStarts().size() == getType().rank() &&
                    getSteps().size() == getType().rank(),
                "the same dtype and rank, and a start and a step for each axis");
}

LogicalResult WindowOp::verify() {
  const llvm::ArrayRef<Expr> from = DimsOf(getInput());
  const llvm::ArrayRef<Expr> to = DimsOf(*this);
  return Expect(*this,
                IsAxis(getAxis(), getInput()) && DTypeOf(getInput()) == DTypeOf(*this) &&
                    to.size() == from.size() + 1 &&
                    from.take_front(getAxis()) == to.take_front(getAxis()) &&
                    from.drop_front(getAxis() + 1) == to.drop_front(getAxis() + 2),
                "the input's type, with two dims in place of its axis");
}

LogicalResult ScatterOp::verify() {
  return Expect(*this,
                getType() == getInput().getType() && DTypeOf(getUpdates()) == DTypeOf(*this) &&
                    DTypeOf(getPositions()) == DType::kI64 &&
                    DimsOf(getPositions()) ==
                        DimsOf(getUpdates()).take_front(TypeOf(getPositions()).rank()) &&
                    (!getCombine() || IsAccumulable(DTypeOf(*this))),
                "the input's type, and an i64 position for each update or run of them");
}

LogicalResult AppendOp::verify() {
  const auto fits = [&](mlir::Value part) {
    if (!SameDTypeAndRank(part, *this)) return false;
    shape::Dims dims = DimsOf(part);
    dims[getAxis()] = getType().dim(getAxis());
    return getType().withDims(dims) == getType();
  };
  const llvm::ArrayRef<Expr> starts = DimsOf(getStarts());
  return Expect(*this,
                IsAxis(getAxis(), *this) && fits(getInput()) && fits(getRows()) &&
                    DTypeOf(getStarts()) == DType::kI64 &&
                    (starts.empty() || (getAxis() > 0 && starts == DimsOf(*this).take_front())),
                "identical dims but on its axis, and one i64 start or one for each of axis 0");
}

LogicalResult PadOp::verify() {
  return Expect(*this,
                SameDTypeAndRank(getInput(), *this) && getLow().size() == getType().rank() &&
                    getFill().getType() == getType().withDims({}),
                "the same dtype and rank, a low pad for each axis, and a fill of rank 0");
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty() || !IsAxis(getAxis(), *this)) {
    return emitOpError("expects operands and one of their axes");
  }
  shape::Dims sizes;
  for (mlir::Value input : getInputs()) {
    if (!SameDTypeAndRank(input, *this)) return emitOpError("expects one dtype and rank");
    shape::Dims dims = DimsOf(input);
    sizes.push_back(std::exchange(dims[getAxis()], getType().dim(getAxis())));
    if (getType().withDims(dims) != getType()) return emitOpError("expects identical other dims");
  }
  const Expr sum = ExprsOf(getContext()).Sum(sizes);
  const Expr dim = getType().dim(getAxis());
  return Expect(*this, !sum.constant() || !dim.constant() || sum == dim, "the sum of the sizes");
}

LogicalResult NibblesOp::verify() {
  const Expr bytes = shape::CeilDiv(getType().elementCount(), 2);
  return Expect(*this,
                DTypeOf(getInput()) == DType::kU8 && IsNibble(DTypeOf(*this)) &&
                    MayEqual(TypeOf(getInput()).elementCount(), bytes),
                "u8 bytes, and an i4 or a u4 for each half of them");
}

LogicalResult GatherOp::verify() {
  const auto is_index = [&](mlir::Value index) {
    return DimsOf(index) == DimsOf(*this) &&
           (DTypeOf(index) == DType::kI32 || DTypeOf(index) == DType::kI64);
  };
  const auto is_source = [&](int64_t axis) { return axis == -1 || IsAxis(axis, *this); };
  return Expect(*this,
                DTypeOf(getInput()) == DTypeOf(*this) &&
                    getSources().size() == TypeOf(getInput()).rank() &&
                    llvm::count(getSources(), -1) == getIndices().size() &&
                    llvm::all_of(getSources(), is_source) && llvm::all_of(getIndices(), is_index),
                "a source for each input axis, and indices with the result's dims for each -1");
}

LogicalResult ReduceOp::verify() {
  shape::Dims dims = DimsOf(getInput());
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= previous || !IsAxis(axis, getInput())) return emitOpError("has bad axes");
    dims[previous = axis] = ExprsOf(getContext()).Constant(1);
  }
  return Expect(*this,
                IsAccumulable(DTypeOf(*this)) && getType() == TypeOf(getInput()).withDims(dims),
                "an integer, f32 or f64 result with 1 on the reduced axes");
}

LogicalResult ScanOp::verify() {
  return Expect(*this,
                IsAccumulable(DTypeOf(*this)) && IsAxis(getAxis(), *this) &&
                    getType() == getInput().getType(),
                "an integer, f32 or f64 input of the result's type, and one of its axes");
}

LogicalResult MatmulOp::verify() {
  const llvm::ArrayRef<Expr> lhs = DimsOf(getLhs());
  const llvm::ArrayRef<Expr> rhs = DimsOf(getRhs());
  const llvm::ArrayRef<Expr> result = DimsOf(*this);
  if (!HasMatmulDTypes(*this)) return emitOpError("does not take these dtypes");
  if (result.size() < 2 || lhs.size() != result.size() || rhs.size() != result.size() ||
      lhs.drop_back() != result.drop_back() || rhs.drop_back(2) != result.drop_back(2) ||
      rhs.back() != result.back() || lhs.back() != rhs[rhs.size() - 2] ||
      (getPacked() && rhs.size() != 2)) {
    return emitOpError("expects [batch..., M, K] x [batch..., K, N] -> [batch..., M, N]");
  }
  return Expect(*this, HasMatmulParameters(*this), "scales and zero points that fit its blocks");
}

LogicalResult ArgSortOp::verify() {
  if (!IsAxis(getAxis(), *this) || getType().rank() != TypeOf(getInput()).rank()) {
    return emitOpError("expects its input's rank, and one of its axes");
  }
  shape::Dims dims = DimsOf(getInput());
  dims[getAxis()] = getType().dim(getAxis());
  return Expect(*this, getType() == getType().withDims(dims).withDtype(DType::kI64),
                "an i64 result with the input's other dims");
}

LogicalResult TruePositionsOp::verify() {
  return Expect(
      *this,
      DTypeOf(getInput()) == DType::kBool && DTypeOf(*this) == DType::kI64 && getType().rank() == 1,
      "a bool input and an i64 result of rank 1");
}

LogicalResult StageOp::verify() {
  return Expect(*this,
                getType() == getInput().getType() && mlir::isa<FusionOp>((*this)->getParentOp()),
                "its input's type, and to be in a fusion");
}

LogicalResult BindOp::verify() {
  const Expr count = ExprsOf(getContext()).Constant(getSymbols().size());
  return Expect(*this,
                DTypeOf(getInput()) == DType::kI64 && AreSymbols(getSymbols()) &&
                    MayEqual(TypeOf(getInput()).elementCount(), count) &&
                    (!getLimits() || getLimits()->size() == getSymbols().size()),
                "one i64 element for each symbol, and one limit if there are any");
}

LogicalResult IfOp::verifyRegions() {
  const auto yields_results = [&](mlir::Region* branch) {
    auto yield = TerminatorOf<YieldOp>(*branch);
    return yield && branch->getNumArguments() == 0 && Flow(yield.getValues(), getResults());
  };
  return Expect(*this, AreSymbols(getSymbols()) && llvm::all_of(getRegions(), yields_results),
                "each branch to yield its results' dtypes and ranks");
}

LogicalResult LoopOp::verifyRegions() {
  auto next = TerminatorOf<ContinueOp>(getBodyRegion());
  const mlir::ValueRange carried = getBodyRegion().getArguments();
  const size_t count = carried.size();
  if (!next || next.getValues().size() != getNumResults() || getNumResults() < count ||
      !AreSymbols(getSymbols()) || !AreSymbols(getIteration())) {
    return emitOpError("expects symbols, and a pl.continue with a value for each result");
  }
  const auto stacks = [&](mlir::Value value, mlir::Value result) {
    const int64_t added = TypeOf(result).rank() - TypeOf(value).rank();
    return DTypeOf(value) == DTypeOf(result) &&
           (added == 1 || (added == 0 && !DimsOf(value).empty()));
  };
  return Expect(*this,
                Flow(getInits(), carried) && Flow(next.getValues().take_front(count), carried) &&
                    Flow(carried, getResults().take_front(count)) &&
                    llvm::all_of_zip(next.getValues().drop_front(count),
                                     getResults().drop_front(count), stacks),
                "carried and stacked values to keep their dtypes and ranks");
}

LogicalResult ModelOp::verifyRegions() {
  auto yield = TerminatorOf<YieldOp>(getBodyRegion());
  const size_t inputs = getBody()->getNumArguments();
  const auto declares = [](mlir::Type declared, mlir::Type type) {
    const auto a = mlir::dyn_cast<TensorType>(declared);
    const auto b = mlir::dyn_cast<TensorType>(type);
    return a && b && a.getDtype() == b.getDtype() && a.rank() == b.rank();
  };
  return Expect(*this,
                yield && yield.getValues().size() == getOutputNames().size() &&
                    getInputNames().size() == inputs && getInputTypes().size() == inputs &&
                    (!getDefaults() || getDefaults()->size() == inputs) &&
                    llvm::all_of_zip(getInputTypes().getAsValueRange<mlir::TypeAttr>(),
                                     getBody()->getArgumentTypes(), declares),
                "a name and a tensor type for each input, and a name for each output");
}

LogicalResult FusionOp::verifyRegions() {
  auto yield = TerminatorOf<YieldOp>(getBodyRegion());
  return Expect(*this,
                yield && getNumResults() > 0 &&
                    llvm::equal(yield.getValues().getTypes(), getResultTypes()) &&
                    llvm::equal(getBody()->getArgumentTypes(), getInputs().getTypes()),
                "a body that takes its operands and yields its results");
}

}  // namespace pliant::ir
