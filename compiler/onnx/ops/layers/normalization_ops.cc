// Softmax and the norms.
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

template <bool kLogarithm>
Result ImportSoftmax(const Node& node) {
  const Tensor x = Widen(node.input(0));
  // Before opset 13, all the axes from `axis` on count as one.
  const bool flattens = node.opset() < 13;
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis,
                          node.Axis(node.Int("axis", flattens ? 1 : -1), x.rank()));
  const Axes axes = AxisRange(axis, flattens ? x.rank() : axis + 1);
  const Tensor shifted = x - Reduce(ReduceKind::kMax, x, axes);
  const Tensor weights = Exp(shifted);
  const Tensor sum = Reduce(ReduceKind::kSum, weights, axes);
  return Cast(kLogarithm ? shifted - Log(sum) : weights / sum, node.input(0).dtype());
}

// What LayerNormalization and RMSNormalization share.
struct Rows {
  Tensor x;  // At least as precise as f32 and as `stash`
  Axes axes;
  DType stash;
};

absl::StatusOr<Rows> RowsOf(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -1), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const DType stash, node.FloatDtype("stash_type"));
  for (size_t i : {1, 2}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 0, x.rank()));
  return Rows{stash == DType::kF64 ? Cast(x, stash) : Widen(x), AxisRange(axis, x.rank()), stash};
}

Tensor RootMeanSquare(const Node& node, Tensor x, const Axes& axes) {
  return Sqrt(Mean(x * x, axes) + node.Float("epsilon", 1e-5F));
}

Tensor ScaleAndShift(const Node& node, Tensor y) {
  y = y * BroadcastInto(Cast(node.input(1), y.dtype()), y.dims());
  if (node.input(2)) y = y + BroadcastInto(Cast(node.input(2), y.dtype()), y.dims());
  return Cast(y, node.input(1).dtype());
}

Result ImportLayerNormalization(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Rows rows, RowsOf(node));
  const Tensor mean = Mean(rows.x, rows.axes);
  const Tensor centred = rows.x - mean;
  const Tensor deviation = RootMeanSquare(node, centred, rows.axes);
  return Tensors{ScaleAndShift(node, centred / deviation), Cast(mean, rows.stash),
                 Cast(1 / deviation, rows.stash)};
}

Result ImportRmsNormalization(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Rows rows, RowsOf(node));
  const Tensor norm = RootMeanSquare(node, rows.x, rows.axes);
  return Tensors{ScaleAndShift(node, rows.x / norm), Cast(1 / norm, rows.stash)};
}

Result ImportLpNormalization(const Node& node) {
  const Tensor x = Widen(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -1), x.rank()));
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) return node.Error("has p = ", p, ", which is neither 1 nor 2");
  const Tensor sum = Reduce(ReduceKind::kSum, p == 1 ? Abs(x) : x * x, {axis});
  const Tensor norm = p == 1 ? sum : Sqrt(sum);
  return Cast(Where(Eq(norm, 0), 0, x / norm), node.input(0).dtype());
}

constexpr char kNorm[] = "axis:i epsilon:f stash_type:i";

}  // namespace

constexpr Rules kNormalizationRules = {
    {"LayerNormalization", 1, "FF?F", kNorm, ImportLayerNormalization, 3},
    {"LogSoftmax", 1, "F", "axis:i", ImportSoftmax<true>},
    {"LpNormalization", 1, "F", "axis:i p:i", ImportLpNormalization},
    {"RMSNormalization", 23, "ff", kNorm, ImportRmsNormalization},
    {"SimplifiedLayerNormalization", 1, "ff", kNorm, ImportRmsNormalization, 2},
    {"Softmax", 1, "F", "axis:i", ImportSoftmax<false>},
};

}  // namespace pliant::onnx
