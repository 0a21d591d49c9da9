// Ops that read an image at points that come from data.
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/resample.h"
#include "compiler/onnx/ops/images/windows.h"

namespace pliant::onnx {
namespace {

Tensor SizeAs(Tensor like, Expr size) { return Scalar(like.builder(), size, like.dtype()); }

// The taps of several spatial axes, each on an axis of its own, in an image that has been
// flattened.
struct JointTaps {
  // Without `zeros_outside`, the border goes on for ever.
  void Add(const Taps& taps, Expr size, bool zeros_outside) {
    const Tensor own = taps.Clamped(size);
    positions = positions ? positions * Scalar(own.builder(), size) + own : own;
    if (taps.weights) weights = weights ? weights * taps.weights : taps.weights;
    if (zeros_outside) inside = inside ? inside & taps.AreInside(size) : taps.AreInside(size);
  }

  Tensor Sum(Tensor values, const Axes& axes) const {
    if (inside) values = Where(inside, values, 0);
    return ReduceAway(ReduceKind::kSum, weights ? values * weights : values, axes);
  }

  Tensor positions;
  Tensor weights;
  Tensor inside;
};

// The mirrors go through the outermost elements if `aligned`, and else along their outer edges.
Tensor Reflected(Tensor places, Expr size, bool aligned) {
  const Tensor period = SizeAs(places, shape::Max(aligned ? 2 * size - 2 : 2 * size, 1));
  const Tensor within = places - Floor(places / period) * period;
  return Minimum(within, period - within - (aligned ? 0 : 1));
}

Result ImportGridSample(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 2 + kMostSpatialAxes));
  const int64_t rank = x.rank() - 2;
  Dims expected(x.rank());
  expected.front() = x.dim(0);
  expected.back() = builder.Int(rank);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(1, expected));
  PLIANT_ASSIGN_OR_RETURN(const std::string mode, node.Choice("mode", {"linear", "nearest", "cubic",
                                                                       "bilinear", "bicubic"}));
  PLIANT_ASSIGN_OR_RETURN(const std::string padding,
                          node.Choice("padding_mode", {"zeros", "border", "reflection"}));
  const bool aligned = node.Flag("align_corners");
  const DType dtype = ir::IsFloat(x.dtype()) ? Widen(x).dtype() : DType::kF64;
  const Tensor grid = Cast(Refresh(node.input(1)), dtype);
  const llvm::ArrayRef<Expr> points = grid.dims().slice(1, rank);
  // The terms are [N, C, taps..., points].
  Dims dims(rank + 3, builder.Int(1));
  dims.front() = x.dim(0);
  dims.back() = Product(builder, points);
  JointTaps joint;
  for (int64_t i = 0; i < rank; ++i) {
    const Expr size = x.dim(2 + i);
    const Tensor unit = Reshape(Pick(grid, rank + 1, rank - 1 - i), dims) + 1;
    const Tensor at =
        aligned ? unit * 0.5 * SizeAs(unit, size - 1) : (unit * SizeAs(unit, size) - 1) * 0.5;
    Taps taps =
        mode == "nearest"
            ? Taps{Map(MapKind::kRound, {at})}
            : TapsAround(at, 2 + i, {.cubic = mode.ends_with("cubic"), .cubic_coefficient = -0.75});
    if (padding == "reflection") taps.places = Reflected(taps.places, size, aligned);
    joint.Add(taps, size, padding == "zeros");
  }
  dims = joint.positions.DimsWith(1, x.dim(1));
  const Tensor images = Reshape(x, {x.dim(0), x.dim(1), Product(builder, x.dims().drop_front(2))});
  const Tensor values = Gather(images, {joint.positions}, {0, 1, -1}, dims, Negative::kRefused);
  const Tensor y = joint.Sum(joint.weights ? Cast(values, dtype) : values, AxisRange(2, 2 + rank));
  return Reshape(Cast(y, x.dtype()), Joined(x.dims().take_front(2), points));
}

Result ImportAffineGrid(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 3));
  const std::optional<int64_t> rows = node.input(0).dim(1).constant();
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes,
                          node.List(1, rows ? std::optional(*rows + 2) : std::nullopt));
  const int64_t rank = std::ssize(sizes) - 2;
  if (rank != 2 && rank != 3)
    return node.Error("has a size of ", sizes.size(), " elements, which must be 4 or 5");
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(0, {sizes[0], builder.Int(rank), builder.Int(rank + 1)}));
  const Tensor theta = Widen(Refresh(node.input(0)));
  Dims dims(rank + 2, builder.Int(1));
  dims.front() = theta.dim(0);
  dims.back() = builder.Int(rank);
  Tensor grid = Reshape(Pick(theta, 2, rank), dims);
  for (int64_t i = 0; i < rank; ++i) {
    const Expr size = sizes[2 + i];
    builder.Require(shape::LessEqual(0, size), "is given the negative size {0}", size);
    const Tensor steps = Cast(Iota(builder, size, 1 + i, rank + 2), theta.dtype()) * 2;
    const Tensor unit = node.Flag("align_corners") ? steps / SizeAs(theta, shape::Max(size - 1, 1))
                                                   : (steps + 1) / SizeAs(theta, size);
    grid = grid + (unit - 1) * Reshape(Pick(theta, 2, rank - 1 - i), dims);
  }
  return Cast(grid, node.input(0).dtype());
}

// What each of the kernel's taps reads, as [N, windows, taps, offset groups, channels of one].
Tensor DeformedPatches(const Node& node, const Windows& windows, int64_t groups) {
  enum : size_t { kOffsets = 2, kMask = 4 };
  Builder& builder = node.builder();
  const Tensor x = Widen(Refresh(node.input(0)));
  const int64_t rank = std::ssize(windows);
  Dims counts;
  Dims kernel;
  for (const Window& window : windows) {
    counts.push_back(window.count);
    kernel.push_back(window.taps);
  }
  const Expr points = Product(builder, counts);
  const Expr taps = Product(builder, kernel);
  // From [N, groups, taps, windows] to [N, windows, taps, groups, corners..., 1]
  const auto arranged = [&](Tensor values) {
    return AppendAxes(
        Transpose(Reshape(values, {x.dim(0), builder.Int(groups), taps, points}), {0, 3, 2, 1}),
        rank + 1);
  };
  const auto coordinate = [&](const Dims& dims, int64_t i) {
    return Flatten(BroadcastTo(Iota(builder, dims[i], i, rank), dims));
  };
  const Tensor offsets =
      Reshape(Widen(node.input(kOffsets)), {x.dim(0), groups * taps, builder.Int(rank), points});
  JointTaps joint = {.weights = node.input(kMask) ? arranged(Widen(node.input(kMask))) : Tensor()};
  for (auto [i, window] : llvm::enumerate(windows)) {
    const Tensor regular =
        AppendAxes(coordinate(counts, i) * window.stride - Scalar(builder, window.low), rank + 3) +
        AppendAxes(coordinate(kernel, i) * window.dilation, rank + 2);
    joint.Add(TapsAround(Cast(regular, x.dtype()) + arranged(Pick(offsets, 2, i)), 4 + i),
              x.dim(2 + i), /*zeros_outside=*/true);
  }
  const Dims dims = joint.positions.DimsWith(-1, shape::FloorDiv(x.dim(1), groups));
  const Tensor images = MoveAxis(Reshape(x, {x.dim(0), builder.Int(groups), dims.back(),
                                             Product(builder, x.dims().drop_front(2))}),
                                 3, 1);
  return joint.Sum(
      Gather(images, {joint.positions}, {0, -1, 3, rank + 4}, dims, Negative::kRefused),
      AxisRange(4, 4 + rank));
}

Result ImportDeformConv(const Node& node) {
  enum : size_t { kWeights = 1, kOffsets, kBias, kMask };
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  const Tensor weights = node.input(kWeights);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 2 + kMostSpatialAxes));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kWeights, x.rank(), x.rank()));
  const int64_t groups = node.Int("group", 1);
  const int64_t offset_groups = node.Int("offset_group", 1);
  if (groups < 1 || offset_groups < 1)
    return node.Error("needs its group and offset_group to be at least 1");
  builder.RequireEqual(x.dim(1), weights.dim(1) * groups,
                       "has an input of {0} channels, but weights for {1}");
  const char* uneven = "cannot divide {0} channels into {1} groups";
  const Expr outputs = DivideEvenly(builder, weights.dim(0), groups, uneven);
  DivideEvenly(builder, x.dim(1), offset_groups, uneven);
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PlacedWindows(node, weights.dims().drop_front(2)));
  const Expr taps = Product(builder, weights.dims().drop_front(2));
  Dims dims = {x.dim(0), taps * offset_groups};
  for (const Window& window : windows) dims.push_back(window.count);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kMask, dims));
  dims[1] = dims[1] * std::ssize(windows);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kOffsets, dims));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBias, weights.dim(0)));
  const Tensor patches = DeformedPatches(node, windows, offset_groups);
  const Expr rows = patches.dim(0) * patches.dim(1);
  const Tensor lhs = JoinAxes(
      MoveAxis(Reshape(patches, {rows, taps, builder.Int(groups), weights.dim(1)}), 2, 0), 2);
  const Tensor rhs =
      JoinAxes(Transpose(Reshape(weights, {builder.Int(groups), outputs, weights.dim(1), taps}),
                         {0, 3, 2, 1}),
               1);
  Tensor y = groups == 1 ? Matmul(DropAxes(lhs, {0}), DropAxes(rhs, {0}))
                         : MoveAxis(Matmul(lhs, rhs), 0, 1);
  dims.erase(dims.begin() + 1);
  dims.push_back(weights.dim(0));
  y = Reshape(y, dims);
  if (node.input(kBias)) y = y + Widen(node.input(kBias));
  return ChannelsFirst(Cast(y, x.dtype()));
}

constexpr char kGrid[] = "align_corners:b mode:s padding_mode:s";

}  // namespace

constexpr Rules kSamplingRules = {
    {"AffineGrid", 20, "Fi", "align_corners:b", ImportAffineGrid},
    {"DeformConv", 19, "FFF?FF",
     "dilations:I group:i kernel_shape:I offset_group:i pads:I strides:I", ImportDeformConv},
    {"GridSample", 16, "af", kGrid, ImportGridSample},
    {"com.microsoft.GridSample", 1, "FF", kGrid, ImportGridSample},
};

}  // namespace pliant::onnx
