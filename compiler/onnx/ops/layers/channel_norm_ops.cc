// The norms of [N, C, spatial...] tensors, whose parameters are per channel.
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/windows.h"

namespace pliant::onnx {
namespace {

// The inputs after the first, each in the type of `x` and shaped to broadcast along its `axes`.
absl::StatusOr<Tensors> Parameters(const Node& node, Tensor x, int64_t axes = 1) {
  const llvm::ArrayRef<Expr> dims = x.dims().slice(1, axes);
  const Expr count = Product(node.builder(), dims);
  Tensors parameters;
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 1, 1));
    PLIANT_RETURN_IF_ERROR(node.ExpectCount(i, count));
    parameters.push_back(
        AppendAxes(Reshape(Cast(node.input(i), x.dtype()), dims), x.rank() - 1 - axes));
  }
  return parameters;
}

struct Standardized {
  Tensor value;
  Tensor mean;
  Tensor variance;
};

Tensor Deviation(const Node& node, Tensor variance) {
  return Sqrt(variance + node.Float("epsilon", 1e-5F));
}

Standardized Standardize(const Node& node, Tensor x, const Axes& axes) {
  const Tensor mean = Mean(x, axes);
  const Tensor centred = x - mean;
  const Tensor variance = Mean(centred * centred, axes);
  return {centred / Deviation(node, variance), mean, variance};
}

Result ImportBatchNormalization(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1));
  if (!node.Flag("spatial", true) && node.input(0).rank() > 2) {
    // Each position of each channel then has parameters of its own.
    const Tensor images = node.input(0);
    Tensors flat = {
        Reshape(images, {images.dim(0), Product(node.builder(), images.dims().drop_front())})};
    for (Tensor parameter : llvm::drop_begin(node.inputs())) flat.push_back(Flatten(parameter));
    PLIANT_ASSIGN_OR_RETURN(const Outputs y,
                            ImportBatchNormalization(node.With(flat, node.attributes())));
    return Reshape(y.tensors()[0], images.dims());
  }
  const Tensor input = node.input(0);
  const Tensor x = AppendAxes(Widen(input), input.rank() == 1 ? 1 : 0);
  PLIANT_ASSIGN_OR_RETURN(const Tensors parameters, Parameters(node, x));
  const auto [scale, bias, mean, variance] =
      std::tie(parameters[0], parameters[1], parameters[2], parameters[3]);
  const auto like = [&](size_t i, Tensor y) {
    return Reshape(Cast(y, node.input(i).dtype()), node.input(i).dims());
  };
  if (!node.Flag("training_mode")) {
    if (node.output_count() > 1) return node.Error("has running statistics without training_mode");
    // One product and one sum, so that a convolution's weights can take the factor.
    const Tensor factor = scale / Deviation(node, variance);
    return like(0, x * factor + (bias - mean * factor));
  }
  Axes axes = AxisRange(1, x.rank());
  axes[0] = 0;
  const Standardized batch = Standardize(node, x, axes);
  const double momentum = node.Float("momentum", 0.9F);
  return Tensors{like(0, batch.value * scale + bias),
                 like(3, mean * momentum + batch.mean * (1 - momentum)),
                 like(4, variance * momentum + batch.variance * (1 - momentum))};
}

Result ImportInstanceNormalization(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const Tensor x = Widen(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const Tensors parameters, Parameters(node, x));
  const Tensor y = Standardize(node, x, AxisRange(2, x.rank())).value;
  return Cast(y * parameters[0] + parameters[1], node.input(0).dtype());
}

Result ImportGroupNormalization(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t groups, node.IntWithin("num_groups", 0, 1));
  PLIANT_ASSIGN_OR_RETURN(const DType stash, node.FloatDtype("stash_type"));
  const Expr each =
      DivideEvenly(builder, input.dim(1), groups, "cannot divide {0} channels into {1} groups");
  PLIANT_RETURN_IF_ERROR(builder.status());
  const Tensor x =
      SplitAxis(stash == DType::kF64 ? Cast(input, stash) : Widen(input), 1, groups, each);
  // Before opset 21 the parameters are per group.
  PLIANT_ASSIGN_OR_RETURN(const Tensors parameters, Parameters(node, x, node.opset() < 21 ? 1 : 2));
  const Tensor y = Standardize(node, x, AxisRange(2, x.rank())).value;
  return Reshape(Cast(y * parameters[0] + parameters[1], input.dtype()), input.dims());
}

Result ImportMeanVarianceNormalization(const Node& node) {
  const Tensor x = Widen(node.input(0));
  std::vector<int64_t> given = node.Ints("axes");
  if (!node.Has("axes")) given = node.Flag("across_channels") ? Axes{0, 1, 2, 3} : Axes{0, 2, 3};
  PLIANT_ASSIGN_OR_RETURN(const Axes axes,
                          node.AxisList(given.empty() ? AxisRange(0, x.rank()) : given, x.rank()));
  Tensor y = x - Mean(x, axes);
  if (node.Flag("normalize_variance", true))
    y = y / (Sqrt(Mean(y * y, axes)) + node.Float("epsilon", 1e-9F));
  return Cast(y, node.input(0).dtype());
}

Result ImportLocalResponseNormalization(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  PLIANT_ASSIGN_OR_RETURN(const int64_t size, node.IntWithin("size", 0, 1, INT32_MAX));
  const Tensor input = node.input(0);
  const Tensor x = Reshape(
      Widen(input), {input.dim(0), input.dim(1), Product(builder, input.dims().drop_front(2))});
  const Window channels = {.taps = builder.Int(size),
                           .low = builder.Int((size - 1) / 2),
                           .high = builder.Int(size / 2),
                           .count = x.dim(1)};
  const Tensor near = Slide(x, {channels}, 0);
  const Tensor base =
      ReduceAway(ReduceKind::kSum, near * near, {2}) * (node.Float("alpha", 1e-4F) / size) +
      node.Float("bias", 1);
  const float beta = node.Float("beta", 0.75F);
  const Tensor divisor =
      beta == 0.75F ? Sqrt(base) * Sqrt(Sqrt(base)) : Binary(MapKind::kPow, base, beta);
  return Reshape(Cast(x / divisor, input.dtype()), input.dims());
}

// An op from before ONNX 1.5.
Result ImportImageScaler(const Node& node) {
  const Tensor x = Widen(node.input(0));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const Tensor bias = AppendAxes(
      List(node.builder(), x.dtype(), node.Has("bias") ? node.Floats("bias") : std::vector{0.0}),
      x.rank() - 2);
  return Cast(x * node.Float("scale", 1) + BroadcastInto(bias, x.dims()), node.input(0).dtype());
}

}  // namespace

constexpr Rules kChannelNormRules = {
    {"BatchNormalization", 7, "FFFFF", "epsilon:f momentum:f spatial:b", ImportBatchNormalization},
    {"BatchNormalization", 14, "fffff", "epsilon:f momentum:f training_mode:b",
     ImportBatchNormalization, 3},
    {"GroupNormalization", 18, "FFF", "epsilon:f num_groups:i! stash_type:i",
     ImportGroupNormalization},
    {"InstanceNormalization", 6, "FFF", "epsilon:f", ImportInstanceNormalization},
    {"ImageScaler", 1, "F", "bias:F scale:f", ImportImageScaler},
    {"LRN", 1, "F", "alpha:f beta:f bias:f size:i!", ImportLocalResponseNormalization},
    {"MeanVarianceNormalization", 1, "F", "across_channels:b normalize_variance:b",
     ImportMeanVarianceNormalization},
    {"MeanVarianceNormalization", 9, "F", "axes:I epsilon:f@29", ImportMeanVarianceNormalization},
};

}  // namespace pliant::onnx
