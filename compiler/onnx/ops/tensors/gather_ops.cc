// Ops that take positions from data, or give them.
#include <algorithm>

#include "compiler/onnx/graph/op_table.h"
#include "llvm/ADT/StringSwitch.h"

namespace pliant::onnx {
namespace {

Result ImportGather(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  const Tensor indices = node.input(1);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  const std::optional<Dims> known = builder.ElementsOf(indices.value());
  if (!known || known->size() != 1) return Take(x, indices, axis);

  const Expr index = known->front();
  const Expr size = x.dim(axis);
  const Expr start = shape::Select(shape::LessEqual(0, index), index, index + size);
  for (Expr inside : {shape::LessEqual(0, start), shape::Less(start, size)}) {
    builder.Require(inside, "has the index {0}, which is out of range for the size {1}",
                    {index, size});
  }
  Dims dims = x.dims().vec();
  dims.insert(dims.erase(dims.begin() + axis), indices.rank(), builder.Int(1));
  return Reshape(Slice(x, axis, start, 1), dims);
}

// For an op whose first inputs are data and an index for each element. Gives its axis.
absl::StatusOr<int64_t> IndexedAxis(const Node& node) {
  const Tensor x = node.input(0);
  const Tensor indices = node.input(1);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, x.rank(), x.rank()));
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i == axis) continue;
    node.builder().Require(shape::LessEqual(indices.dim(i), x.dim(i)),
                           "has indices of size {0} on axis {2}, where its data has only {1}",
                           {indices.dim(i), x.dim(i), node.builder().Int(i)});
  }
  return axis;
}

Result ImportGatherElements(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, IndexedAxis(node));
  return GatherAlong(node.input(0), node.input(1), axis);
}

// Element `i` of the last axis, without that axis.
Tensor Coordinate(Tensor indices, int64_t i) {
  const int64_t last = indices.rank() - 1;
  // Exporters stack the coordinates just before they use them.
  auto stack = indices.value().getDefiningOp<ir::ConcatOp>();
  const auto is_column = [](mlir::Value part) { return ir::DimsOf(part).back().Is(1); };
  if (stack && stack.getAxis() == last && llvm::all_of(stack.getInputs(), is_column)) {
    return DropAxes(Tensor(indices.builder(), stack.getInputs()[i]), {last});
  }
  return Pick(indices, last, i);
}

Result ImportGatherND(const Node& node) {
  const Tensor x = node.input(0);
  const Tensor indices = node.input(1);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 1));
  const int64_t batch = node.Int("batch_dims");
  const Expr last = indices.dim(-1);
  if (!last.constant()) {
    node.builder().Require(shape::LessEqual(last, x.rank()),
                           "has indices for {0} axes, but its data has only {1}",
                           {last, node.builder().Int(x.rank())});
  }
  const int64_t count =
      node.builder().Settle(llvm::ArrayRef(last), {{1, 2, 3, 4}}, "the last dim of its indices")[0];
  if (batch < 0 || batch >= indices.rank() || count < 1 || count > x.rank() - batch) {
    return node.Error("cannot index ", TypeToString(x.type()), " by ", TypeToString(indices.type()),
                      " with batch_dims = ", batch,
                      "; the last dim of the indices must be a number of the data's axes");
  }
  for (int64_t i = 0; i < batch; ++i) {
    node.builder().RequireEqual(x.dim(i), indices.dim(i),
                                "has the batch sizes {0} and {1}; they must be equal");
  }
  const llvm::ArrayRef<Expr> rest = x.dims().drop_front(batch + count);
  const Dims dims = Joined(indices.dims().drop_back(), rest);
  Axes sources = AxisRange(0, batch);
  sources.resize(batch + count, -1);
  llvm::append_range(sources, AxisRange(indices.rank() - 1, dims.size()));
  Tensors coordinates;
  for (int64_t i = 0; i < count; ++i) {
    coordinates.push_back(AppendAxes(Coordinate(Refresh(indices), i), rest.size()));
  }
  return Gather(x, coordinates, sources, dims);
}

// The old value counts too. Integers are divided before they are summed, so that nothing overflows,
// and the mean is rounded down.
Tensor ScatterMean(Tensor x, Tensor positions, Tensor updates) {
  Builder& builder = x.builder();
  const bool is_float = ir::IsFloat(x.dtype());
  const DType wide =
      is_float ? DType::kF64 : (ir::IsSignedInteger(x.dtype()) ? DType::kI64 : DType::kU64);
  const auto sum = [&](Tensor old, Tensor added) {
    return Scatter(old, positions, added, ReduceKind::kSum);
  };
  const Tensor one = Scalar(builder, wide, 1);
  const Tensor counts = sum(BroadcastTo(one, x.dims()), BroadcastTo(one, updates.dims()));
  const Tensor old = Cast(x, wide);
  const Tensor added = Cast(updates, wide);
  const Tensor own_counts = Take(Flatten(counts), positions, 0);
  if (is_float) return Cast(sum(old / counts, added / own_counts), x.dtype());
  const auto rest = [](Tensor a, Tensor b) { return Binary(MapKind::kMod, a, b); };
  const auto quotient = [](Tensor a, Tensor b) {
    return a / b - Cast(Lt(Binary(MapKind::kRem, a, b), 0), a.dtype());
  };
  return Cast(sum(quotient(old, counts), quotient(added, own_counts)) +
                  sum(rest(old, counts), rest(added, own_counts)) / counts,
              x.dtype());
}

// `coordinates` has, for each axis of `x`, positions in bounds that broadcast to `updates`.
Result ScatterAt(const Node& node, Tensor x, const Tensors& coordinates, Tensor updates,
                 int64_t whole_axes) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const std::string reduction,
                          node.Choice("reduction", {"none", "add", "mul", "min", "max", "mean"}));
  const bool is_bool = x.dtype() == DType::kBool;
  const auto kind = llvm::StringSwitch<std::optional<ReduceKind>>(reduction)
                        .Case("add", is_bool ? ReduceKind::kMax : ReduceKind::kSum)
                        .Case("mul", ReduceKind::kProduct)
                        .Case("min", ReduceKind::kMin)
                        .Case("max", ReduceKind::kMax)
                        .Default(std::nullopt);
  const auto flattened = [&](int64_t axes) {
    Tensor positions = axes == 0 ? Scalar(builder, 0) : coordinates[0];
    for (int64_t axis = 1; axis < axes; ++axis)
      positions = positions * Scalar(builder, x.dim(axis)) + coordinates[axis];
    return positions;
  };
  if (reduction == "mean") {
    if (is_bool) return node.Error("cannot take the mean of bools");
    return ScatterMean(x, flattened(x.rank()), updates);
  }
  // Along the last `whole_axes` the positions follow each other, so only the first is needed.
  Tensor starts = flattened(x.rank() - whole_axes) *
                  Scalar(builder, Product(builder, x.dims().take_back(whole_axes)));
  starts = Reshape(starts, starts.dims().drop_back(std::min(whole_axes, starts.rank())));
  const auto operand = [&](Tensor t) {
    return !kind ? t : (is_bool ? Cast(t, DType::kU8) : Widen(t));
  };
  return Cast(Scatter(operand(x), starts, operand(updates), kind, whole_axes), x.dtype());
}

void RequireUpdates(Tensor updates, llvm::ArrayRef<Expr> dims) {
  Builder& builder = updates.builder();
  for (int64_t axis = 0; axis < updates.rank(); ++axis) {
    builder.RequireEqual(updates.dim(axis), dims[axis],
                         "has updates of size {0} on axis {2}, but needs {1}", builder.Int(axis));
  }
}

// Each update keeps its own position, except on `axis`.
Result ScatterAlong(const Node& node, Tensor indices, Tensor updates, int64_t axis,
                    Negative negative, int64_t whole_axes = 0) {
  const Tensor x = node.input(0);
  Tensors coordinates;
  for (int64_t i = 0; i < x.rank(); ++i) {
    coordinates.push_back(i == axis ? InBounds(indices, x.dim(i), negative)
                                    : Iota(node.builder(), updates.dim(i), i, x.rank()));
  }
  return ScatterAt(node, x, coordinates, updates, whole_axes);
}

Result ImportScatterElements(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, IndexedAxis(node));
  const Tensor indices = node.input(1);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(2, indices.rank(), indices.rank()));
  RequireUpdates(node.input(2), indices.dims());
  return ScatterAlong(node, indices, node.input(2), axis, Negative::kFromEnd);
}

Result ImportScatterND(const Node& node) {
  const Tensor x = node.input(0);
  const Tensor indices = node.input(1);
  for (size_t i : {0, 1}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 1));
  const int64_t rank = node.input(2).rank();
  // The ranks say how many axes an index covers, even where its last dim is dynamic.
  const int64_t count = x.rank() + indices.rank() - 1 - rank;
  if (count < 0 || count > x.rank()) {
    return node.Error("cannot update ", TypeToString(x.type()), " at ",
                      TypeToString(indices.type()), " with ", TypeToString(node.input(2).type()),
                      "; the ranks do not fit");
  }
  node.builder().RequireEqual(indices.dim(-1), count,
                              "has indices for {0} axes, but its updates need them for {1}");
  RequireUpdates(node.input(2), Joined(indices.dims().drop_back(), x.dims().drop_front(count)));
  PLIANT_RETURN_IF_ERROR(node.builder().status());
  Tensors coordinates;
  for (int64_t i = 0; i < x.rank(); ++i) {
    coordinates.push_back(
        i < count ? AppendAxes(InBounds(Coordinate(indices, i), x.dim(i)), x.rank() - count)
                  : Iota(node.builder(), x.dim(i), rank - x.rank() + i, rank));
  }
  return ScatterAt(node, x, coordinates, node.input(2), x.rank() - count);
}

Result ImportTensorScatter(const Node& node) {
  Builder& builder = node.builder();
  const Tensor cache = node.input(0);
  const Tensor updates = node.input(1);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, cache.rank(), cache.rank()));
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -2), cache.rank()));
  if (axis == 0) return node.Error("cannot write along axis 0, which is the batch");
  const std::string mode = node.String("mode", "linear");
  if (mode != "linear" && mode != "circular")
    return node.Error("has the unknown mode '", mode, "'");
  const Dims dims = cache.DimsWith(axis, updates.dim(axis));
  RequireUpdates(updates, dims);
  builder.Require(shape::LessEqual(dims[axis], cache.dim(axis)),
                  "cannot write {0} positions into a cache of {1}", {dims[axis], cache.dim(axis)});
  Tensor indices = Iota(builder, dims[axis], axis, cache.rank());
  if (node.input(2)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(2, 1, 1));
    const Tensor starts = BroadcastInto(Cast(node.input(2), DType::kI64), dims[0]);
    indices = indices + AppendAxes(starts, cache.rank() - 1);
  }
  if (mode == "circular") {
    const Tensor size = Scalar(builder, shape::Max(cache.dim(axis), 1));
    indices = Where(Lt(indices, 0), indices, Binary(MapKind::kRem, indices, size));
  }
  return ScatterAlong(node, indices, updates, axis, Negative::kRefused, cache.rank() - 1 - axis);
}

Result ImportReverseSequence(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const int64_t time = node.Int("time_axis");
  const int64_t batch = node.Int("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time)
    return node.Error("needs 0 and 1 as its time_axis and batch_axis");
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(1, x.dim(batch)));
  const Tensor lengths = AppendAxes(InBounds(node.input(1), x.dim(time) + 1, Negative::kRefused),
                                    x.rank() - 1 - batch);
  const Tensor steps = Iota(builder, x.dim(time), time, x.rank());
  return GatherAlong(
      x, BroadcastTo(Where(Lt(steps, lengths), lengths - 1 - steps, steps), x.dims()), time);
}

Result ImportOneHot(const Node& node) {
  Builder& builder = node.builder();
  const int64_t rank = node.input(0).rank() + 1;
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -1), rank));
  PLIANT_ASSIGN_OR_RETURN(const Tensor given, node.ScalarInput(1));
  const Expr depth = builder.BindElements(Cast(given, DType::kI64).value())[0];
  builder.Require(shape::LessEqual(0, depth), "has the negative depth {0}", depth);
  const Tensor values = node.input(2);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(2, 1, 1));
  builder.Require(shape::Equal(values.dim(0), 2), "needs 2 values, off and on, but has {0}",
                  values.dim(0));

  Tensor indices = InsertAxis(Cast(node.input(0), DType::kI64), axis);
  if (node.opset() >= 11)
    indices = Where(Lt(indices, 0), indices + Scalar(builder, depth), indices);
  const auto value = [&](int64_t i) { return Slice(values, 0, i, 1); };
  return Where(Eq(indices, Iota(builder, depth, axis, rank)), value(1), value(0));
}

Result ImportNonZero(const Node& node) {
  Builder& builder = node.builder();
  // As in ONNX Runtime, a scalar counts as a list of one.
  const Tensor x = node.input(0).rank() == 0 ? Flatten(node.input(0)) : node.input(0);
  Tensor rest = InsertAxis(TruePositions(x), 0);
  Tensors rows(x.rank());
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    const Tensor size = Scalar(builder, shape::Max(x.dim(axis), 1));
    rows[axis] = Binary(MapKind::kRem, rest, size);
    rest = rest / size;
  }
  rows[0] = rest;
  return Concat(rows, 0);
}

Result ImportCompress(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 1, 1));
  Tensor x = node.input(0);
  if (!node.Has("axis")) x = Flatten(x);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  return Take(x, TruePositions(node.input(1)), axis);
}

// scikit-learn's classifiers end in it, to turn a position into a label.
Result ImportArrayFeatureExtractor(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1));
  const Tensor x = node.input(0).rank() == 1 ? InsertAxis(node.input(0), 0) : node.input(0);
  return Take(x, Flatten(node.input(1)), x.rank() - 1, Negative::kRefused);
}

}  // namespace

constexpr Rules kGatherRules = {
    {"Compress", 9, "AB", "axis:i", ImportCompress},
    {"Gather", 1, "Ai", "axis:i", ImportGather},
    {"GatherElements", 11, "Ai", "axis:i", ImportGatherElements},
    {"GatherND", 11, "Ai", "batch_dims:i@12", ImportGatherND},
    {"NonZero", 9, "A", "", ImportNonZero},
    {"OneHot", 9, "nna", "axis:i", ImportOneHot},
    {"ReverseSequence", 10, "Ai", "batch_axis:i time_axis:i", ImportReverseSequence},
    {"Scatter", 9, "AiA", "axis:i", ImportScatterElements},
    {"ScatterElements", 11, "AiA", "axis:i reduction:s@16", ImportScatterElements},
    {"ScatterND", 11, "AiA", "reduction:s@16", ImportScatterND},
    {"TensorScatter", 24, "AA?i", "axis:i mode:s", ImportTensorScatter},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, "Ni", "", ImportArrayFeatureExtractor},
    {"com.microsoft.GatherND", 1, "Ai", "", ImportGatherND},
};

}  // namespace pliant::onnx
