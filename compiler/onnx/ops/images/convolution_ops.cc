// Convolutions, as products of sliding windows by weights.
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/windows.h"
#include "compiler/onnx/ops/quantized/quantization.h"

namespace pliant::onnx {
namespace {

// [N, counts..., channels]
Dims ResultDims(Tensor x, const Windows& windows, Expr channels) {
  Dims dims = {x.dim(0)};
  for (const Window& window : windows) dims.push_back(window.count);
  dims.push_back(channels);
  return dims;
}

// Each result reads one channel, which leaves a matmul nothing to share.
Tensor ConvolveDepthwise(Tensor patches, Tensor weights, const Windows& windows) {
  Builder& builder = patches.builder();
  Axes permutation = AxisRange(2, weights.rank());
  permutation.insert(permutation.end(), {0, 1});
  Dims dims;
  for (const Window& window : windows) dims.insert(dims.end(), {builder.Int(1), window.taps});
  const Expr multiplier = builder.Simplify(shape::FloorDiv(weights.dim(0), patches.dim(-1)));
  dims.push_back(patches.dim(-1));
  if (!multiplier.Is(1)) {
    dims.push_back(multiplier);
    patches = AppendAxes(patches, 1);
  }
  return Reduce(ReduceKind::kSum, patches * Reshape(Transpose(weights, permutation), dims),
                TapAxes(windows));
}

// A row for each window, and a column for each tap and channel; for several groups, a matrix each.
Tensor ConvolveByMatmul(Tensor patches, Tensor weights, const Windows& windows, int64_t groups) {
  Builder& builder = patches.builder();
  const Expr rows = Product(builder, ResultDims(patches, windows, builder.Int(1)));
  const Expr depth = Product(builder, weights.dims().drop_front());
  const Expr columns = shape::FloorDiv(weights.dim(0), groups);
  Axes lhs_order = {patches.rank() - 1, 0};
  for (int64_t axis : TapAxes(windows)) lhs_order.push_back(axis - 1);
  llvm::append_range(lhs_order, TapAxes(windows));
  lhs_order.push_back(patches.rank());
  Axes rhs_order = AxisRange(3, weights.rank() + 1);
  rhs_order.insert(rhs_order.begin(), 0);
  rhs_order.insert(rhs_order.end(), {2, 1});

  const Expr count = builder.Int(groups);
  const Tensor lhs =
      Transpose(SplitAxis(patches, patches.rank() - 1, count, weights.dim(1)), lhs_order);
  const Tensor rhs = Transpose(SplitAxis(weights, 0, count, columns), rhs_order);
  if (groups == 1) return Matmul(Reshape(lhs, {rows, depth}), Reshape(rhs, {depth, columns}));
  return Transpose(
      Matmul(Reshape(lhs, {count, rows, depth}), Reshape(rhs, {count, depth, columns})), {1, 0, 2});
}

// So few columns would leave most of a matmul's lanes idle.
bool HasFewOutputs(Tensor weights, const Windows& windows, int64_t groups) {
  constexpr int64_t kMostOutputsOfAGroup = 4;
  constexpr int64_t kMostTerms = 1024;
  constexpr int64_t kLongestStride = 4;
  const auto sizes = weights.type().staticDims();
  if (!sizes || !ir::IsFloat(weights.dtype()) ||
      (groups > 1 && weights.dim(0).Is(groups) && weights.dim(1).Is(1)))
    return false;
  const int64_t terms = *Product(weights.builder(), weights.dims().drop_front()).constant();
  return (*sizes)[0] <= kMostOutputsOfAGroup * groups && terms > (*sizes)[1] &&
         terms <= kMostTerms && windows.back().stride <= kLongestStride && windows.size() <= 3;
}

// Works on one channel's image at a time, so that the lanes can run along its lines.
Tensor ConvolveByLines(Tensor x, Tensor weights, const Windows& windows, int64_t groups) {
  Builder& builder = x.builder();
  const Expr one = builder.Int(1);
  const Expr outputs = shape::FloorDiv(weights.dim(0), groups);
  // The terms are [N, G, outputs, inputs, (count, taps)...].
  Dims images = {x.dim(0), builder.Int(groups), one, weights.dim(1)};
  Dims kernel = {builder.Int(groups), outputs, weights.dim(1)};
  Dims result = {x.dim(0), weights.dim(0)};
  Axes summed = {3};
  for (const Window& window : windows) {
    images.insert(images.end(), {window.count, window.taps});
    kernel.insert(kernel.end(), {one, window.taps});
    result.push_back(window.count);
    summed.push_back(std::ssize(images) - 1);
  }
  const Tensor patches = Slide(AppendAxes(JoinAxes(ChannelsFirst(x), 0), 1), windows, 0);
  return ChannelsLast(
      Reshape(Reduce(ReduceKind::kSum, Reshape(patches, images) * Reshape(weights, kernel), summed),
              result));
}

// The channels of `x` and of the result come last. `weights` is [M, C / groups, taps...].
Tensor Convolve(Tensor x, Tensor weights, const Windows& windows, int64_t groups) {
  if (HasFewOutputs(weights, windows, groups)) return ConvolveByLines(x, weights, windows, groups);
  const Tensor patches = Slide(x, windows, 0);
  const Tensor sums = groups > 1 && weights.dim(1).Is(1)
                          ? ConvolveDepthwise(patches, weights, windows)
                          : ConvolveByMatmul(patches, weights, windows, groups);
  return Reshape(sums, ResultDims(x, windows, weights.dim(0)));
}

// Validates what the ops share, and returns the number of groups.
absl::StatusOr<int64_t> ValidateOperands(const Node& node, bool transposed,
                                         size_t weights_input = 1) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  const Tensor weights = node.input(weights_input);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 2 + kMostSpatialAxes));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(weights_input, x.rank(), x.rank()));
  if (ir::IsFloat(x.dtype())) PLIANT_RETURN_IF_ERROR(node.ExpectRank(2, 1, 1));
  PLIANT_ASSIGN_OR_RETURN(const int64_t groups, node.IntWithin("group", 1, 1));
  const Expr channels = transposed ? weights.dim(0) : weights.dim(1) * groups;
  builder.RequireEqual(x.dim(1), channels, "has an input of {0} channels, but weights for {1}");
  DivideEvenly(builder, weights.dim(0), groups, "cannot divide {0} channels into {1} groups");
  if (node.Has("kernel_shape")) {
    PLIANT_ASSIGN_OR_RETURN(const auto sizes, SpatialInts(node, "kernel_shape", x.rank() - 2, 1));
    for (auto [size, dim] : llvm::zip_equal(sizes, weights.dims().drop_front(2))) {
      builder.Require(shape::Equal(dim, size), "has {0} in kernel_shape, but {1} in its weights",
                      {builder.Int(size), dim});
    }
  }
  PLIANT_RETURN_IF_ERROR(builder.status());
  return groups;
}

// Adds the bias to `y`, whose channels come last, and gives it the input's layout and type.
Tensor Finish(const Node& node, Tensor y) {
  if (const Tensor bias = node.input(2)) {
    node.builder().RequireEqual(bias.dim(0), y.dim(-1), "has {0} biases for {1} output channels");
    y = y + Widen(Reshape(bias, y.dim(-1)));
  }
  return ChannelsFirst(Cast(y, node.input(0).dtype()));
}

Result ImportConv(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t groups, ValidateOperands(node, /*transposed=*/false));
  const Tensor weights = Widen(Refresh(node.input(1)));
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PlacedWindows(node, weights.dims().drop_front(2)));
  const Tensor x = Widen(ChannelsLast(Refresh(node.input(0))));
  return Finish(node, Convolve(x, weights, windows, groups));
}

// The exact sums, with their channels last. The zero points go first, so that padding stands for a
// real 0. The weights may have one for each output channel.
absl::StatusOr<Tensor> ConvolveIntegers(const Node& node, Tensor x_zero_point, Tensor weights,
                                        Tensor zero_points, int64_t groups) {
  if (zero_points && zero_points.rank() > 0)
    zero_points = AppendAxes(zero_points, weights.rank() - 1);
  PLIANT_ASSIGN_OR_RETURN(const Tensor x,
                          Centered(node, ChannelsLast(Refresh(node.input(0))), x_zero_point));
  PLIANT_ASSIGN_OR_RETURN(weights, Centered(node, Refresh(weights), zero_points));
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PlacedWindows(node, weights.dims().drop_front(2)));
  return Convolve(x, weights, windows, groups);
}

Result ImportConvInteger(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t groups, ValidateOperands(node, /*transposed=*/false));
  const Tensor weights = node.input(1);
  PLIANT_ASSIGN_OR_RETURN(const Tensor of_x, node.ScalarInput(2));
  PLIANT_ASSIGN_OR_RETURN(const Tensor of_weights, OneOrEach(node, 3, weights.dim(0)));
  PLIANT_ASSIGN_OR_RETURN(const Tensor sums,
                          ConvolveIntegers(node, of_x, weights, of_weights, groups));
  return ChannelsFirst(sums);
}

Result ImportQLinearConv(const Node& node) {
  enum : size_t { kX = 0, kWeights = 3, kYScale = 6, kBias = 8 };
  PLIANT_ASSIGN_OR_RETURN(const int64_t groups,
                          ValidateOperands(node, /*transposed=*/false, kWeights));
  const Tensor weights = node.input(kWeights);
  PLIANT_ASSIGN_OR_RETURN(const Encoding x, PerTensor(node, kX + 1, kX + 2));
  PLIANT_ASSIGN_OR_RETURN(const Encoding w,
                          PerChannel(node, kWeights + 1, kWeights + 2, weights.dim(0)));
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, PerTensor(node, kYScale, kYScale + 1));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBias, weights.dim(0)));
  PLIANT_ASSIGN_OR_RETURN(Tensor sums,
                          ConvolveIntegers(node, x.zero_point, weights, w.zero_point, groups));
  if (node.input(kBias)) sums = sums + Cast(node.input(kBias), DType::kI32);
  return ChannelsFirst(Requantize(sums, x.scale * w.scale / y.scale, y.zero_point));
}

// A convolution, plus an optional addend, then an activation.
Result ImportFusedConv(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Outputs convolved, ImportConv(node));
  Tensor y = convolved.tensors().front();
  if (node.input(3)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(3, y.rank(), y.rank()));
    y = y + BroadcastInto(node.input(3), y.dims());
  }
  const std::string name = node.String("activation");
  const std::vector<double> p = node.Floats("activation_params");
  if (name.empty()) return y;
  if (name == "LeakyRelu" && p.size() == 1) return Where(Lt(y, 0), y * p[0], y);
  if (name == "Clip" && p.size() == 2) return Clamp(y, p[0], p[1]);
  if (name == "HardSigmoid" && p.size() == 2) return Clamp(y * p[0] + p[1], 0, 1);
  if (name == "Relu" || name == "Sigmoid" || name == "Tanh") {
    return FindRule(name, kLatestOpset)->import(node.With({y}, {}));
  }
  return node.Error("has the activation '", name, "' with ", p.size(),
                    " parameters, which Pliant does not support");
}

// A transposed convolution before any cropping, where each stride divides its kernel. It is then an
// ordinary one by the reversed kernel: each position modulo the stride, or phase, has taps of its
// own and becomes an output channel.
Tensor ConvolveByPhases(Tensor x, Tensor weights, const Windows& declared, int64_t groups) {
  Builder& builder = x.builder();
  const int64_t rank = declared.size();
  const Expr inputs = shape::FloorDiv(weights.dim(0), groups);
  const Expr outputs = weights.dim(1);
  weights = SplitAxis(weights, 0, groups, inputs);
  Windows windows;
  Dims channels = {builder.Int(groups)};
  Dims kernel = {Expr(), inputs};
  Dims result = {x.dim(0)};
  for (int64_t i = 0; i < rank; ++i) {
    const Window& given = declared[i];
    const int64_t phases = given.stride;
    Window window = {.taps = shape::FloorDiv(given.taps, phases), .dilation = given.dilation};
    window.low = window.high = window.span() - 1;
    window.count = x.dim(i + 1) - 1 + window.span();
    weights = Slice(SplitAxis(weights, 3 + 2 * i, window.taps, phases), 3 + 2 * i, window.taps - 1,
                    window.taps, -1);
    windows.push_back(window);
    channels.push_back(builder.Int(phases));
    kernel.push_back(window.taps);
    result.push_back(window.count * phases);
  }
  channels.push_back(outputs);
  kernel[0] = Product(builder, channels);
  result.push_back(outputs * groups);

  // The weights go from [G, C, M, (taps, phases)...] to [G, phases..., M, C, taps...], and the sums
  // from [N, counts..., G, phases..., M] to [N, (count, phases)..., G, M].
  Axes weight_order = {0};
  Axes sum_order = {0};
  for (int64_t i = 0; i < rank; ++i) {
    weight_order.push_back(4 + 2 * i);
    sum_order.insert(sum_order.end(), {1 + i, rank + 2 + i});
  }
  weight_order.insert(weight_order.end(), {2, 1});
  for (int64_t i = 0; i < rank; ++i) weight_order.push_back(3 + 2 * i);
  sum_order.insert(sum_order.end(), {rank + 1, 2 * rank + 2});
  const Tensor sums =
      Convolve(x, Reshape(Transpose(weights, weight_order), kernel), windows, groups);
  const Dims split = Joined(sums.dims().drop_back(), channels);
  return Reshape(Transpose(Reshape(sums, split), sum_order), result);
}

// The same for any kernel: each position is multiplied by all the taps, and the products are added
// up where they land.
Tensor ConvolveByOverlapping(Tensor x, Tensor weights, const Windows& windows, int64_t groups) {
  Builder& builder = x.builder();
  const int64_t rank = windows.size();
  const Expr inputs = builder.Simplify(shape::FloorDiv(weights.dim(0), groups));
  const Expr rows = Product(builder, x.dims().drop_back());
  const Expr taps = Product(builder, weights.dims().drop_front(2));
  const Expr outputs = weights.dim(1);
  // From [G, C, M, taps] to [G, C, taps, M]
  const Tensor kernel =
      SwapLastAxes(Reshape(weights, {builder.Int(groups), inputs, outputs, taps}));
  const Tensor grouped = Reshape(x, {rows, builder.Int(groups), inputs});
  Tensor products;  // [rows, taps, G, M]
  if (groups == 1) {
    products = Matmul(DropAxes(grouped, {1}), Reshape(kernel, {inputs, taps * outputs}));
  } else if (inputs.Is(1)) {
    products = InsertAxis(grouped, 1) * Transpose(kernel, {1, 2, 0, 3});
  } else {
    products =
        Transpose(SplitAxis(Matmul(MoveAxis(grouped, 1, 0), JoinAxes(kernel, 2)), 2, taps, outputs),
                  {1, 2, 0, 3});
  }
  Dims dims = Joined(x.dims().drop_back(), weights.dims().drop_front(2));
  dims.push_back(outputs * groups);
  Axes interleaved = {0};
  for (int64_t i = 1; i <= rank; ++i) interleaved.insert(interleaved.end(), {i, rank + i});
  interleaved.push_back(2 * rank + 1);
  return OverlapAdd(Transpose(Reshape(products, dims), interleaved), windows);
}

Tensor ConvolveTransposed(Tensor x, Tensor weights, const Windows& windows, int64_t groups) {
  const bool has_phases = llvm::all_of(windows, [](const Window& window) {
    return window.stride == 1 ||
           (window.dilation == 1 && shape::Mod(window.taps, window.stride).Is(0));
  });
  const bool is_depthwise = groups > 1 && weights.dim(0).Is(groups);
  return (has_phases && !is_depthwise ? ConvolveByPhases : ConvolveByOverlapping)(x, weights,
                                                                                  windows, groups);
}

// Gives `y`, whose channels come last, the size that the attributes ask for.
absl::StatusOr<Tensor> Crop(const Node& node, Tensor y, const Windows& windows) {
  Builder& builder = node.builder();
  const size_t rank = windows.size();
  PLIANT_ASSIGN_OR_RETURN(const AutoPad mode, AutoPadOf(node));
  PLIANT_ASSIGN_OR_RETURN(const auto extra, SpatialInts(node, "output_padding", rank, 0));
  PLIANT_ASSIGN_OR_RETURN(const auto wanted, SpatialInts(node, "output_shape", rank, 0));
  Dims low(y.rank(), builder.Int(0));
  Dims dims = y.dims().vec();
  for (auto [i, window] : llvm::enumerate(windows)) {
    const Expr full = y.dim(i + 1) + extra[i];
    Expr size = full - window.low - window.high;
    Expr cut = window.low;
    if (node.Has("output_shape") || mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) {
      size = node.Has("output_shape") ? builder.Int(wanted[i])
                                      : node.input(0).dim(i + 2) * window.stride;
      const Expr total = shape::Max(full - size, 0);
      cut = shape::FloorDiv(mode == AutoPad::kSameUpper ? total : total + 1, 2);
    }
    builder.Require(shape::LessEqual(0, size), "has pads that leave the size {0}", size);
    low[i + 1] = -cut;
    dims[i + 1] = size;
  }
  return Pad(y, 0, low, dims);
}

Result ImportConvTranspose(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const int64_t groups, ValidateOperands(node, /*transposed=*/true));
  const Tensor weights = Widen(Refresh(node.input(1)));
  PLIANT_ASSIGN_OR_RETURN(const Windows windows,
                          DeclaredWindows(node, weights.dims().drop_front(2)));
  for (Expr size : node.input(0).dims().drop_front(2)) {
    builder.Require(shape::Less(0, size), "has a spatial axis of {0}; it must be at least 1", size);
  }
  PLIANT_RETURN_IF_ERROR(builder.status());
  const Tensor x = Widen(ChannelsLast(Refresh(node.input(0))));
  PLIANT_ASSIGN_OR_RETURN(const Tensor y,
                          Crop(node, ConvolveTransposed(x, weights, windows, groups), windows));
  return Finish(node, y);
}

constexpr char kConv[] = "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I";

}  // namespace

constexpr Rules kConvolutionRules = {
    {"Conv", 1, "FF?F", kConv, ImportConv},
    {"ConvInteger", 10, "ee?ee", kConv, ImportConvInteger},
    {"com.microsoft.FusedConv", 1, "FF?FF",
     "activation:s activation_params:F auto_pad:s dilations:I group:i kernel_shape:I pads:I "
     "strides:I",
     ImportFusedConv},
    {"QLinearConv", 10, "eseesese?i", kConv, ImportQLinearConv},
    {"com.microsoft.QLinearConv", 1, "eseesese?i",
     "auto_pad:s channels_last:b dilations:I group:i kernel_shape:I pads:I strides:I",
     InEitherLayout<ImportQLinearConv>},
    {"ConvTranspose", 1, "FF?F",
     "auto_pad:s dilations:I group:i kernel_shape:I output_padding:I output_shape:I pads:I "
     "strides:I",
     ImportConvTranspose},
};

}  // namespace pliant::onnx
