// Determinants, inverses, distances, and products by a matrix that data chooses.
#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

// Gauss-Jordan elimination with partial pivoting, of matrices [batch, n, columns] whose first n
// columns it makes the identity. Gives them, and the determinants of those columns as [batch, 1,
// 1].
absl::StatusOr<Tensors> Eliminate(const Node& node, Tensor matrices) {
  Builder& builder = node.builder();
  const auto step = [&](Expr number, const Tensors& carried) -> absl::StatusOr<Turn> {
    const auto line = [&](Tensor x, int64_t axis) { return Slice(x, axis, number, 1); };
    const Tensor here = Scalar(builder, number);
    const Tensor rows = Iota(builder, matrices.dim(1), 1, 3);
    const Tensor best =
        ArgExtreme(ReduceKind::kMax, Where(Lt(rows, here), -1, Abs(line(carried[0], 2))), 1);
    const Tensor sources = Where(Eq(rows, here), best, Where(Eq(rows, best), here, rows));
    const auto swapped = [&](Tensor x) {
      return GatherAlong(x, BroadcastTo(sources, x.dims()), 1);
    };
    const Tensor column = swapped(line(carried[0], 2));
    const Tensor pivot = line(column, 1);
    const Tensor row =
        GatherAlong(carried[0], BroadcastTo(best, line(carried[0], 1).dims()), 1) / pivot;
    // Once a pivot is 0 the matrix holds NaN, but the determinant is known.
    const Tensor determinant =
        Where(Eq(carried[1], 0), 0, carried[1] * Where(Eq(best, here), pivot, -pivot));
    return Turn{{Where(Eq(rows, here), row, swapped(carried[0]) - column * row), determinant}};
  };
  const Tensor ones = BroadcastTo(Scalar(builder, matrices.dtype(), 1),
                                  {matrices.dim(0), builder.Int(1), builder.Int(1)});
  PLIANT_ASSIGN_OR_RETURN(const Turn last, Repeat(node, matrices.dim(1), {matrices, ones}, step));
  return last.carried;
}

// The input as [batch, n, n].
absl::StatusOr<Tensor> SquareMatrices(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const Tensor x = Widen(node.input(0));
  builder.RequireEqual(x.dim(-2), x.dim(-1),
                       "needs square matrices, but has {0} rows and {1} columns");
  PLIANT_RETURN_IF_ERROR(builder.status());
  return Reshape(x, {Product(builder, x.dims().drop_back(2)), x.dim(-1), x.dim(-1)});
}

Result ImportDet(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor x, SquareMatrices(node));
  PLIANT_ASSIGN_OR_RETURN(const Tensors eliminated, Eliminate(node, x));
  return Reshape(Cast(eliminated[1], node.input(0).dtype()), node.input(0).dims().drop_back(2));
}

Result ImportInverse(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Tensor x, SquareMatrices(node));
  const Expr n = x.dim(1);
  const Tensor identity = Cast(Eq(Iota(builder, n, 0, 2), Iota(builder, n)), x.dtype());
  PLIANT_ASSIGN_OR_RETURN(const Tensors eliminated,
                          Eliminate(node, Concat({x, BroadcastTo(identity, x.dims())}, 2)));
  return Reshape(Cast(Slice(eliminated[0], 2, n, n), node.input(0).dtype()), node.input(0).dims());
}

Result ImportCDist(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2, 2));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(1, {Expr(), node.input(0).dim(1)}));
  PLIANT_ASSIGN_OR_RETURN(const std::string metric,
                          node.Choice("metric", {"sqeuclidean", "euclidean"}));
  const Tensor a = Widen(node.input(0));
  const Tensor b = SwapLastAxes(Widen(node.input(1)));
  const Tensor squares = Maximum(Reduce(ReduceKind::kSum, a * a, {1}) +
                                     Reduce(ReduceKind::kSum, b * b, {0}) - Matmul(a, b) * 2,
                                 0);
  return Cast(metric == "euclidean" ? Sqrt(squares) : squares, node.input(0).dtype());
}

// The rows that chose each matrix are multiplied together, and put back in order at the end.
Result ImportGroupedMatMul(const Node& node) {
  enum : size_t { kWeights = 1, kChoices, kBias };
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2, 2));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kWeights, 3, 3));
  const Tensor x = node.input(0);
  const Tensor weights =
      node.Flag("transB") ? SwapLastAxes(node.input(kWeights)) : node.input(kWeights);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(0, {Expr(), weights.dim(1)}));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kChoices, {x.dim(0), Expr()}));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBias, {weights.dim(0), weights.dim(2)}));
  const Tensor choices =
      InBounds(Refresh(node.input(kChoices)), weights.dim(0), Negative::kRefused);
  const auto one_group = [&](Expr group, const Tensors&) -> absl::StatusOr<Turn> {
    const Tensor places = TruePositions(Eq(choices, Scalar(builder, group)));
    const Tensor rows = Take(x, places / Scalar(builder, shape::Max(choices.dim(1), 1)), 0);
    return Turn{.joined = {Flatten(Matmul(rows, Pick(weights, 0, group)))}};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, weights.dim(0), {}, one_group));
  const Tensor ranks = Reshape(ArgSort(ArgSort(Flatten(choices), 0), 0), choices.dims());
  Tensor y = Take(
      all.joined[0],
      AppendAxes(ranks, 1) * Scalar(builder, weights.dim(2)) + Iota(builder, weights.dim(2)), 0);
  if (node.input(kBias)) y = y + Take(Widen(node.input(kBias)), choices, 0);
  return Cast(y, x.dtype());
}

}  // namespace

constexpr Rules kLinearAlgebraRules = {
    {"Det", 11, "F", "", ImportDet},
    {"GroupedMatMul", 29, "NNi?N", "transB:i", ImportGroupedMatMul},
    {"com.microsoft.CDist", 1, "FF", "metric:s", ImportCDist},
    {"com.microsoft.Inverse", 1, "F", "", ImportInverse},
};

}  // namespace pliant::onnx
