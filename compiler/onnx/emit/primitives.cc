#include "compiler/onnx/emit/primitives.h"

#include <numeric>

#include "ir/data.h"
#include "ir/softmax.h"
#include "shape_analysis/cost.h"

namespace pliant::onnx {
namespace {

Expr Simplified(const Builder& builder, Operand value) {
  return builder.Simplify(builder.ExprOf(value));
}

Dims WithRank(Builder& builder, llvm::ArrayRef<Expr> dims, size_t rank) {
  Dims padded(rank - dims.size(), builder.Int(1));
  llvm::append_range(padded, dims);
  return padded;
}

// Keeps `dims` as they are, for an op whose operands must have identical ones.
Tensor Rename(Tensor x, llvm::ArrayRef<Expr> dims) {
  if (x.dims() == dims) return x;
  return x.builder().Emit<ir::ReshapeOp>(x.type().withDims(dims), x.value());
}

Tensor Stretch(Tensor x, llvm::ArrayRef<Expr> dims) {
  if (x.dims() == dims) return x;
  Builder& builder = x.builder();
  Dims from = WithRank(builder, builder.Simplify(x.dims()), dims.size());
  for (auto [dim, to] : llvm::zip_equal(from, dims)) {
    if (dim != to && !dim.Is(1) && builder.facts().ProvesEqual(dim, to)) dim = to;
  }
  x = Rename(x, from);
  if (x.dims() == dims) return x;
  return builder.Emit<ir::BroadcastOp>(x.type().withDims(dims), x.value());
}

// Each fact makes the next one dearer. So once many names have met in broadcasts, as where every
// input has its own for the batch, those that follow are expected to be equal.
bool ShouldExpectEqual(const Builder& builder, Expr a, Expr b) {
  constexpr int64_t kMostBroadcastFacts = 128;
  const auto is_name = [](Expr dim) { return dim.kind() == shape::ExprKind::kSymbol; };
  return is_name(a) && is_name(b) &&
         std::ranges::count(builder.facts().facts(), shape::FactKind::kBroadcast,
                            &shape::Fact::kind) > kMostBroadcastFacts;
}

// Whether `sum` adds up exp(x - max(x)).
bool IsSumOfSoftmax(ir::ReduceOp sum) {
  ir::MapOp terms = ir::MapOfKind(sum.getInput(), MapKind::kExp);
  ir::ReduceOp greatest = terms ? ir::SubtractedMaximum(terms.getOperand(0)) : nullptr;
  return greatest && sum.getKind() == ReduceKind::kSum && greatest.getAxes() == sum.getAxes();
}

Tensor Convert(Tensor x, DType dtype, bool relaxed) {
  if (x.dtype() == dtype) return x;
  return x.builder().Emit<ir::MapOp>(x.type().withDtype(dtype), MapKind::kCast, ValuesOf(x),
                                     relaxed);
}

Tensor TensorOf(Term term, Tensor beside) {
  return term.tensor ? term.tensor : Scalar(beside.builder(), beside.dtype(), term.number);
}

// Both have rank 2, or the same batch dims; `depth` stands for the dim that they share.
Tensor MultiplyAligned(Tensor lhs, Tensor rhs, const Dims& batch, Expr depth,
                       ir::Precision precision) {
  Builder& builder = lhs.builder();
  const Expr rows = builder.Simplify(lhs.dim(-2));
  const Expr columns = builder.Simplify(rhs.dim(-1));
  lhs = Stretch(lhs, Joined(batch, {rows, depth}));
  rhs = Stretch(rhs, Joined(batch, {depth, columns}));
  if (lhs.dtype() == DType::kF32 || lhs.dtype() == DType::kI32) {
    return builder.Emit<ir::MatmulOp>(lhs.value(), rhs.value(), precision);
  }
  const Tensor products =
      AppendAxes(lhs, 1) * Reshape(rhs, Joined(batch, {builder.Int(1), depth, columns}));
  return ReduceAway(ReduceKind::kSum, products, {products.rank() - 2});
}

}  // namespace

Axes AxisRange(int64_t begin, int64_t end) {
  Axes axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Expr Product(Builder& builder, llvm::ArrayRef<Expr> dims) {
  return builder.Simplify(builder.exprs().Product({dims.data(), dims.size()}));
}

Dims Joined(llvm::ArrayRef<Expr> head, llvm::ArrayRef<Expr> tail) {
  Dims dims = head.vec();
  llvm::append_range(dims, tail);
  return dims;
}

Expr DivideEvenly(Builder& builder, Expr size, Operand by, llvm::StringRef message) {
  builder.Require(shape::Equal(shape::Mod(size, by), 0), message, {size, builder.ExprOf(by)});
  return shape::FloorDiv(size, by);
}

Tensor Scalar(Builder& builder, DType dtype, double value) {
  const ir::DataAttr data =
      ir::IsFloat(dtype) ? ir::FloatData(builder.context(), dtype, value)
                         : ir::IntegerData(builder.context(), dtype, static_cast<int64_t>(value));
  return builder.Emit<ir::ConstantOp>(builder.Type(dtype, {}), data);
}

Tensor Scalar(Builder& builder, Operand value, DType dtype) {
  return Cast(builder.Literal(DType::kI64, {}, {Simplified(builder, value)}), dtype);
}

Tensor Zeros(Builder& builder, DType dtype, llvm::ArrayRef<Expr> dims) {
  return BroadcastTo(Scalar(builder, dtype, 0), dims);
}

Tensor List(Builder& builder, ir::DataAttr data) {
  return builder.Emit<ir::ConstantOp>(data, llvm::ArrayRef<int64_t>(ir::ElementCount(data)));
}

Tensor List(Builder& builder, DType dtype, llvm::ArrayRef<double> values) {
  if (ir::IsFloat(dtype)) return List(builder, ir::FloatData(builder.context(), dtype, values));
  return List(builder,
              ir::IntegerData(builder.context(), dtype, llvm::to_vector_of<int64_t>(values)));
}

std::optional<double> OnlyElement(Tensor x) {
  const ir::DataAttr data = x.builder().DataOf(x.value());
  if (!data || ir::ElementCount(data) != 1) return std::nullopt;
  if (x.dtype() == DType::kU64) return static_cast<uint64_t>(ir::IntegerAt(data, 0));
  return ir::IsFloat(x.dtype()) ? ir::FloatAt(data, 0) : ir::IntegerAt(data, 0);
}

Expr ValueOf(Tensor x) { return x.builder().BindElements(Reshape(x, {}).value())[0]; }

Expr SizeFrom(Tensor x) {
  const mlir::Value size = Cast(Reshape(x, {}), DType::kI64).value();
  if (const std::optional<Dims> known = x.builder().ElementsOf(size)) return known->front();
  return x.builder().Bind(size, shape::SymbolKind::kDim, "count")[0];
}

Tensor Iota(Builder& builder, Operand size, int64_t axis, int64_t rank) {
  Dims dims(rank, builder.Int(1));
  dims[axis] = Simplified(builder, size);
  return builder.Emit<ir::IotaOp>(builder.Type(DType::kI64, dims), axis);
}

Tensor Reshape(Tensor x, llvm::ArrayRef<Expr> dims) {
  return Rename(x, x.builder().Simplify(dims));
}

Tensor NameLongDims(Tensor x) {
  // Each further dim in a broadcast needs a fact about each of the others. This allows six.
  constexpr int kMostPartsOfABroadcast = 11;
  Builder& builder = x.builder();
  Dims dims = x.dims().vec();
  for (Expr& dim : dims) {
    const bool broadcasts = dim.kind() == shape::ExprKind::kBroadcast;
    if (builder.contradiction() ||
        shape::HasAtMostParts(dim, broadcasts ? kMostPartsOfABroadcast : kMostPartsOfAKeptFormula))
      continue;
    dim = builder.NameOf(dim);
  }
  return Rename(x, dims);
}

Tensor SplitAxis(Tensor x, int64_t axis, Operand outer, Operand inner) {
  Dims dims = x.DimsWith(axis, x.builder().ExprOf(inner));
  dims.insert(dims.begin() + axis, x.builder().ExprOf(outer));
  return Reshape(x, dims);
}

Tensor JoinAxes(Tensor x, int64_t axis) {
  Dims dims = x.DimsWith(axis + 1, x.dim(axis) * x.dim(axis + 1));
  dims.erase(dims.begin() + axis);
  return Reshape(x, dims);
}

Tensor InsertAxis(Tensor x, int64_t axis) {
  Dims dims = x.dims().vec();
  dims.insert(dims.begin() + axis, x.builder().Int(1));
  return Reshape(x, dims);
}

Tensor AppendAxes(Tensor x, int64_t count) {
  return Reshape(x, Joined(x.dims(), Dims(count, x.builder().Int(1))));
}

Tensor DropAxes(Tensor x, const Axes& axes) {
  Dims dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!llvm::is_contained(axes, axis)) dims.push_back(x.dim(axis));
  }
  return Reshape(x, dims);
}

Tensor Transpose(Tensor x, const Axes& permutation) {
  if (llvm::is_sorted(permutation)) return x;
  return x.builder().Emit<ir::TransposeOp>(x.value(), llvm::ArrayRef(permutation));
}

Tensor MoveAxis(Tensor x, int64_t from, int64_t to) {
  Axes permutation = AxisRange(0, x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return Transpose(x, permutation);
}

Dims BroadcastDims(Builder& builder, llvm::ArrayRef<Expr> a, llvm::ArrayRef<Expr> b) {
  const size_t rank = std::max(a.size(), b.size());
  Dims dims = WithRank(builder, a, rank);
  for (auto [dim, other] : llvm::zip_equal(dims, WithRank(builder, b, rank))) {
    if (dim.Is(1)) dim = other;
    if (dim == other || other.Is(1)) continue;
    const Expr valid = shape::CanBroadcast(dim, other);
    builder.Expect(ShouldExpectEqual(builder, dim, other) ? shape::Equal(dim, other) : valid, valid,
                   "cannot broadcast sizes {0} and {1}; they must be equal, or one must be 1",
                   {dim, other});
    if (!builder.contradiction()) dim = shape::Broadcast(dim, other);
  }
  return builder.Simplify(dims);
}

Tensor BroadcastInto(Tensor x, llvm::ArrayRef<Expr> dims) {
  for (auto [dim, to] : llvm::zip_equal(x.dims(), dims.take_back(x.rank()))) {
    x.builder().Require(shape::Or(shape::Equal(dim, to), shape::Equal(dim, 1)),
                        "cannot broadcast size {0} to {1}; it must be the same, or 1", {dim, to});
  }
  return BroadcastTo(x, dims);
}

Tensor BroadcastTo(Tensor x, llvm::ArrayRef<Expr> dims) {
  return Stretch(x, x.builder().Simplify(dims));
}

Tensor Slice(Tensor x, int64_t axis, Operand start, Operand size, Operand step) {
  Builder& builder = x.builder();
  Dims starts(x.rank(), builder.Int(0));
  Dims steps(x.rank(), builder.Int(1));
  starts[axis] = Simplified(builder, start);
  const Dims dims = x.DimsWith(axis, Simplified(builder, size));
  if (!dims[axis].Is(1)) steps[axis] = Simplified(builder, step);
  if (starts[axis].Is(0) && steps[axis].Is(1) &&
      builder.facts().ProvesEqual(builder.ExprOf(size), x.dim(axis))) {
    return Reshape(x, dims);
  }
  return builder.Emit<ir::SliceOp>(x.type().withDims(dims), x.value(), llvm::ArrayRef(starts),
                                   llvm::ArrayRef(steps));
}

Tensor Pick(Tensor x, int64_t axis, Operand position) {
  return DropAxes(Slice(x, axis, position, 1), {axis});
}

Tensor Reverse(Tensor x, int64_t axis) { return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Tensor WithSize(Tensor x, int64_t axis, Operand size) {
  Builder& builder = x.builder();
  if (builder.facts().Proves(shape::LessEqual(size, x.dim(axis)))) return Slice(x, axis, 0, size);
  return PadAxis(x, Scalar(builder, x.dtype(), 0), axis, 0, builder.ExprOf(size));
}

Tensor PadAxis(Tensor x, Term fill, int64_t axis, Operand low, Expr size) {
  Dims lows(x.rank(), x.builder().Int(0));
  lows[axis] = x.builder().ExprOf(low);
  return Pad(x, fill, lows, x.DimsWith(axis, size));
}

Tensor Pad(Tensor x, Term fill, llvm::ArrayRef<Expr> low, llvm::ArrayRef<Expr> dims) {
  Builder& builder = x.builder();
  const Dims offsets = builder.Simplify(low);
  const Dims sizes = builder.Simplify(dims);
  if (llvm::count(offsets, builder.Int(0)) == x.rank() && sizes == builder.Simplify(x.dims())) {
    return Refresh(x);
  }
  return builder.Emit<ir::PadOp>(x.type().withDims(sizes), x.value(), TensorOf(fill, x).value(),
                                 llvm::ArrayRef(offsets));
}

Tensor Concat(const Tensors& parts, int64_t axis) {
  // A kernel tests each index against every part, so many parts are joined by way of a tree.
  constexpr size_t kMostParts = 16;
  Builder& builder = parts[0].builder();
  if (parts.size() > kMostParts) {
    Tensors groups;
    for (llvm::ArrayRef<Tensor> rest = parts; !rest.empty() && !builder.contradiction();) {
      const llvm::ArrayRef<Tensor> group = rest.take_front(kMostParts);
      groups.push_back(Concat(group.vec(), axis));
      rest = rest.drop_front(group.size());
    }
    return groups.empty() ? parts[0] : Concat(groups, axis);
  }
  for (Tensor part : parts) {
    for (int64_t i = 0; i < part.rank(); ++i) {
      if (i == axis) continue;
      builder.RequireEqual(
          parts[0].dim(i), part.dim(i),
          "cannot join tensors with sizes {0} and {1} on axis {2}; they must be equal",
          builder.Int(i));
    }
  }
  Dims dims = builder.Simplify(parts[0].dims());
  Dims sizes;
  for (Tensor part : parts) sizes.push_back(builder.Simplify(part.dim(axis)));
  const bool is_long =
      !shape::HasAtMostParts(builder.exprs().Sum(sizes), 2 * kMostPartsOfAKeptFormula);
  Expr total = builder.Int(0);
  Tensors operands;
  for (auto [part, size] : llvm::zip_equal(parts, sizes)) {
    dims[axis] = is_long && !shape::HasAtMostParts(size, 1) ? builder.NameOf(size) : size;
    total = total + dims[axis];
    if (!dims[axis].Is(0)) operands.push_back(Rename(part, dims));
  }
  if (operands.size() < 2) return operands.empty() ? Refresh(parts[0]) : operands[0];
  dims[axis] = builder.Simplify(total);
  return builder.Emit<ir::ConcatOp>(parts[0].type().withDims(dims), ValuesOf(operands), axis);
}

Tensor Stack(Tensors parts, int64_t axis) {
  for (Tensor& part : parts) part = InsertAxis(part, axis);
  return Concat(parts, axis);
}

Tensor Nibbles(Tensor bytes, DType dtype, llvm::ArrayRef<Expr> dims) {
  Builder& builder = bytes.builder();
  return builder.Emit<ir::NibblesOp>(builder.Type(dtype, builder.Simplify(dims)), bytes.value());
}

Tensor Gather(Tensor x, const Tensors& indices, const Axes& sources, llvm::ArrayRef<Expr> dims,
              Negative negative) {
  const Dims sizes = x.builder().Simplify(dims);
  Tensors stretched;
  for (Tensor index : indices) stretched.push_back(Stretch(index, sizes));
  return x.builder().Emit<ir::GatherOp>(x.type().withDims(sizes), x.value(), ValuesOf(stretched),
                                        llvm::ArrayRef(sources), negative == Negative::kRefused);
}

Tensor Take(Tensor x, Tensor indices, int64_t axis, Negative negative) {
  const llvm::ArrayRef<Expr> after = x.dims().drop_front(axis + 1);
  const Dims dims = Joined(Joined(x.dims().take_front(axis), indices.dims()), after);
  Axes sources = AxisRange(0, x.rank());
  for (int64_t& source : llvm::drop_begin(sources, axis)) source += indices.rank() - 1;
  sources[axis] = -1;
  return Gather(x, {AppendAxes(indices, after.size())}, sources, dims, negative);
}

Tensor GatherAlong(Tensor x, Tensor indices, int64_t axis) {
  Axes sources = AxisRange(0, x.rank());
  sources[axis] = -1;
  return Gather(x, {indices}, sources, indices.dims());
}

Tensor InBounds(Tensor indices, Expr size, Negative negative) {
  return Take(Iota(indices.builder(), size), indices, 0, negative);
}

Tensor Scatter(Tensor x, Tensor positions, Tensor updates, std::optional<ReduceKind> combine,
               int64_t run_axes) {
  Builder& builder = x.builder();
  updates = Refresh(updates);
  return builder.Emit<ir::ScatterOp>(
      x.type(), x.value(), BroadcastTo(positions, updates.dims().drop_back(run_axes)).value(),
      updates.value(),
      combine ? ir::ReduceKindAttr::get(builder.context(), *combine) : ir::ReduceKindAttr());
}

Tensor Append(Tensor x, Tensor starts, Tensor rows, int64_t axis, Expr length, Expr size) {
  Builder& builder = x.builder();
  Dims dims = builder.Simplify(rows.dims());
  const auto sized = [&](Expr count) {
    dims[axis] = builder.Simplify(count);
    return dims;
  };
  x = Rename(x, sized(x.dim(axis)));
  rows = Rename(rows, sized(rows.dim(axis)));
  return builder.Emit<ir::AppendOp>(x.type().withDims(sized(size)), x.value(),
                                    Rename(starts, dims[0]).value(), rows.value(), axis,
                                    x.dim(axis), builder.Simplify(length));
}

Tensor TruePositions(Tensor x) {
  Builder& builder = x.builder();
  const Tensor mask = Flatten(Cast(x, DType::kBool));
  Expr count = builder.Int(0);
  if (const ir::DataAttr splat = ir::SplatOf(x.value())) {
    // Old exporters write arange(n) as the NonZero of n ones.
    const Tensor element = builder.Emit<ir::ConstantOp>(x.type().withDims({}), splat);
    if (ValueOf(Cast(element, DType::kBool)).Is(1)) return Iota(builder, mask.dim(0));
  } else {
    count = SizeFrom(Reduce(ReduceKind::kSum, Cast(mask, DType::kI64), {0}));
  }
  return builder.Emit<ir::TruePositionsOp>(builder.Type(DType::kI64, count), mask.value());
}

Tensor ArgSort(Tensor x, int64_t axis, bool descending, Expr count) {
  const ir::TensorType type =
      count ? x.type().withDim(axis, x.builder().Simplify(count)) : x.type();
  return x.builder().Emit<ir::ArgSortOp>(type.withDtype(DType::kI64), x.value(), axis, descending);
}

Tensor Cast(Tensor x, DType dtype) {
  return Convert(x, dtype, /*relaxed=*/ir::IsHalf(x.dtype()) || ir::IsHalf(dtype));
}

Tensor ExplicitCast(Tensor x, DType dtype) { return Convert(x, dtype, /*relaxed=*/false); }

Tensor BitCast(Tensor x, DType dtype) {
  if (ir::IsFloat(x.dtype()) == ir::IsFloat(dtype)) return Cast(x, dtype);
  return x.builder().Emit<ir::MapOp>(x.type().withDtype(dtype), MapKind::kBitCast, ValuesOf(x),
                                     /*relaxed=*/false);
}

Tensor Map(MapKind kind, const Tensors& operands) {
  Builder& builder = operands[0].builder();
  Dims dims;
  for (Tensor operand : operands) dims = BroadcastDims(builder, dims, operand.dims());
  Tensors stretched;
  for (Tensor operand : operands) stretched.push_back(Stretch(operand, dims));
  return builder.Emit<ir::MapOp>(kind, mlir::ValueRange(ValuesOf(stretched)));
}

Tensor Binary(MapKind kind, Term a, Term b) {
  return Map(kind, {TensorOf(a, b.tensor), TensorOf(b, a.tensor)});
}

Tensor Log(Tensor x) {
  auto sum = x.value().getDefiningOp<ir::ReduceOp>();
  if (!sum || !IsSumOfSoftmax(sum)) return Map(MapKind::kLog, {x});
  const Tensor terms(x.builder(), sum.getOperand());
  const Tensor is_greatest =
      Eq(Tensor(x.builder(), terms.value().getDefiningOp()->getOperand(0)), 0);
  const Axes axes(sum.getAxes().begin(), sum.getAxes().end());
  const Tensor ties = Reduce(ReduceKind::kSum, Cast(is_greatest, x.dtype()), axes) - 1;
  return Map(MapKind::kLog1p,
             {ties + Reduce(ReduceKind::kSum, Where(is_greatest, 0, terms), axes)});
}

Tensor Where(Tensor condition, Term a, Term b) {
  return Map(MapKind::kSelect, {condition, TensorOf(a, b.tensor), TensorOf(b, a.tensor)});
}

Tensor Reduce(ReduceKind kind, Tensor x, Axes axes) {
  llvm::erase_if(axes, [&](int64_t axis) { return x.dim(axis).Is(1); });
  if (axes.empty()) return x;
  llvm::sort(axes);
  return x.builder().Emit<ir::ReduceOp>(kind, x.value(), llvm::ArrayRef(axes));
}

Tensor Scan(ReduceKind kind, Tensor x, int64_t axis) {
  return x.builder().Emit<ir::ScanOp>(x.type(), kind, x.value(), axis);
}

Tensor ArgExtreme(ReduceKind kind, Tensor x, int64_t axis, bool last) {
  Builder& builder = x.builder();
  x = Widen(x);
  Tensor found = Eq(x, Reduce(kind, x, {axis}));
  if (ir::IsFloat(x.dtype())) found = found | ~Eq(x, x);
  const Tensor positions = Iota(builder, x.dim(axis), axis, x.rank());
  const Tensor elsewhere = Scalar(builder, last ? builder.Int(-1) : x.dim(axis));
  return Reduce(last ? ReduceKind::kMax : ReduceKind::kMin, Where(found, positions, elsewhere),
                {axis});
}

// A norm's mean and variance shift and scale a whole row at once, so their rounding errors do not
// average out downstream. Summing in f64 leaves a single rounding.
Tensor Mean(Tensor x, const Axes& axes) {
  if (x.dtype() == DType::kF32) return Cast(Mean(Cast(x, DType::kF64), axes), DType::kF32);
  Builder& builder = x.builder();
  Expr count = builder.Int(1);
  for (int64_t axis : axes) count = count * x.dim(axis);
  const Tensor divisor = count.constant() ? Scalar(builder, x.dtype(), *count.constant())
                                          : Cast(Scalar(builder, count), x.dtype());
  return Reduce(ReduceKind::kSum, x, axes) / divisor;
}

Tensor Matmul(Tensor lhs, Tensor rhs, ir::Precision precision) {
  Builder& builder = lhs.builder();
  builder.RequireEqual(
      lhs.dim(-1), rhs.dim(-2),
      "cannot multiply a matrix of {0} columns by one of {1} rows; they must be equal");
  lhs = Widen(lhs);
  rhs = Widen(rhs);
  if (rhs.rank() > 2) {
    const Dims batch = BroadcastDims(builder, lhs.dims().drop_back(2), rhs.dims().drop_back(2));
    return MultiplyAligned(lhs, rhs, batch, builder.Simplify(lhs.dim(-1)), precision);
  }
  const llvm::ArrayRef<Expr> rows = lhs.dims().drop_back();
  const Expr depth = builder.Simplify(rhs.dim(0));
  const Tensor product =
      MultiplyAligned(Reshape(lhs, {Product(builder, rows), depth}), rhs, {}, depth, precision);
  return Reshape(product, Joined(rows, rhs.dim(1)));
}

Tensor MatrixProduct(Tensor lhs, Tensor rhs, ir::Precision precision) {
  const Tensor product =
      Matmul(lhs.rank() == 1 ? Reshape(lhs, {lhs.builder().Int(1), lhs.dim(0)}) : lhs,
             rhs.rank() == 1 ? AppendAxes(rhs, 1) : rhs, precision);
  Axes added;
  if (lhs.rank() == 1) added.push_back(product.rank() - 2);
  if (rhs.rank() == 1) added.push_back(product.rank() - 1);
  return DropAxes(product, added);
}

}  // namespace pliant::onnx
