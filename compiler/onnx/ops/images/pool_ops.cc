// Pools, as reductions over the taps of sliding windows or over whole images.
#include <algorithm>
#include <cmath>

#include "compiler/limits.h"
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/windows.h"

namespace pliant::onnx {
namespace {

// Greater than any position, and exact as a double.
constexpr double kNowhere = 0x1p62;

absl::StatusOr<Dims> DeclaredTaps(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const auto sizes,
                          SpatialInts(node, "kernel_shape", node.input(0).rank() - 2, 1));
  return node.builder().Ints(sizes);
}

absl::StatusOr<Windows> PoolWindows(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 5));
  PLIANT_ASSIGN_OR_RETURN(const Dims taps, DeclaredTaps(node));
  return PlacedWindows(node, taps, Fit::kNearly);
}

// Large windows that overlap go an axis at a time, so that their taps add up and do not multiply.
Tensor CombineTaps(ReduceKind kind, Tensor x, const Windows& windows, double fill) {
  constexpr int64_t kMostTapsAtOnce = 16;
  const Axes taps = TapAxes(windows);
  int64_t reads = 1;
  for (const Window& window : windows)
    reads *= std::min(*window.taps.constant() / window.stride, kMostTapsAtOnce + 1);
  if (reads <= kMostTapsAtOnce) return ReduceAway(kind, Slide(x, windows, fill), taps);
  const Expr zero = x.builder().Int(0);
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    Windows along;
    for (Expr size : x.dims().drop_front().drop_back())
      along.push_back({.taps = zero + 1, .low = zero, .high = zero, .count = size});
    along[axis] = windows[axis];
    x = ReduceAway(kind, Slide(x, along, fill), taps);
  }
  return x;
}

Tensor Finish(const Node& node, Tensor y) { return ChannelsFirst(Cast(y, node.input(0).dtype())); }

double LeastOf(DType dtype) {
  if (ir::IsFloat(dtype)) return -HUGE_VAL;
  return ir::IsSignedInteger(dtype) ? -std::exp2(8 * ir::ByteSize(dtype) - 1) : 0;
}

// For each window of `x`, the flat position in the node's input of the first tap that `wins`.
Tensor PositionsOf(const Node& node, Tensor x, Tensor wins, const Windows& windows) {
  Builder& builder = node.builder();
  const int64_t rank = x.rank();
  const auto size = [&](int64_t axis) { return Scalar(builder, shape::Max(x.dim(axis), 1)); };
  const auto iota = [&](int64_t axis) { return Iota(builder, x.dim(axis), axis, rank); };
  Tensor within = iota(1);
  for (int64_t axis = 2; axis < rank - 1; ++axis) within = within * size(axis) + iota(axis);
  const Axes taps = TapAxes(windows);
  const Tensor candidates = Where(wins, Slide(within, windows, kNowhere), kNowhere);
  Tensor first = ReduceAway(ReduceKind::kMin, candidates, taps);
  if (node.Flag("storage_order")) {
    Tensor rest = std::exchange(first, Scalar(builder, 0));
    for (int64_t axis = rank - 2; axis > 0; --axis) {
      first = first * size(axis) + Binary(MapKind::kRem, rest, size(axis));
      rest = rest / size(axis);
    }
  }
  const Tensor area = Scalar(builder, Product(builder, x.dims().drop_front().drop_back()));
  return ChannelsFirst((iota(0) * size(rank - 1) + iota(rank - 1)) * area + first);
}

Result ImportMaxPool(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PoolWindows(node));
  const Tensor x = Widen(ChannelsLast(node.input(0)));
  if (node.output_count() < 2)
    return Finish(node, CombineTaps(ReduceKind::kMax, x, windows, LeastOf(x.dtype())));
  const Tensor patches = Slide(x, windows, LeastOf(x.dtype()));
  const Tensor greatest = Reduce(ReduceKind::kMax, patches, TapAxes(windows));
  const Tensor y = Finish(node, DropAxes(greatest, TapAxes(windows)));
  return Tensors{y, PositionsOf(node, x, Eq(patches, greatest) | ~Eq(patches, patches), windows)};
}

// How many taps of each window along `axis` of `x` count towards its average.
Tensor CountTaps(Tensor x, int64_t axis, const Window& window, bool with_pads) {
  Builder& builder = x.builder();
  if (window.overhang == 0 && (with_pads || (window.low.Is(0) && window.high.Is(0)))) {
    return Scalar(builder, window.taps);
  }
  const Tensor start = Iota(builder, window.count, axis, x.rank()) * window.stride;
  const auto taps_before = [&](Expr position) {
    const Tensor distance = Maximum(Scalar(builder, position) - start, 0);
    return Minimum((distance + (window.dilation - 1)) / window.dilation,
                   Scalar(builder, window.taps));
  };
  const Expr end = window.low + x.dim(axis);
  return with_pads ? taps_before(end + window.high) : taps_before(end) - taps_before(window.low);
}

Result ImportAveragePool(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PoolWindows(node));
  const Tensor x = Widen(ChannelsLast(node.input(0)));
  Tensor count = Scalar(node.builder(), x.dtype(), 1);
  for (auto [i, window] : llvm::enumerate(windows)) {
    count = count * Cast(CountTaps(x, i + 1, window, node.Flag("count_include_pad")), x.dtype());
  }
  return Finish(node, CombineTaps(ReduceKind::kSum, x, windows, 0) / count);
}

absl::StatusOr<Tensor> Norm(const Node& node, Tensor x, llvm::function_ref<Tensor(Tensor)> sum) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t p, node.IntWithin("p", 2, 1));
  if (p == 2) return Sqrt(sum(x * x));
  return Binary(MapKind::kPow, sum(Binary(MapKind::kPow, Abs(x), p)), 1.0 / p);
}

Result ImportLpPool(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PoolWindows(node));
  const auto sum = [&](Tensor terms) { return CombineTaps(ReduceKind::kSum, terms, windows, 0); };
  PLIANT_ASSIGN_OR_RETURN(const Tensor y, Norm(node, Widen(ChannelsLast(node.input(0))), sum));
  return Finish(node, y);
}

Result ImportNhwcMaxPool(const Node& node) { return ImportWithChannelsLast(node, ImportMaxPool); }

Result ImportMaxUnpool(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(1, x.dims()));
  PLIANT_ASSIGN_OR_RETURN(const Dims taps, DeclaredTaps(node));
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, DeclaredWindows(node, taps));
  Dims dims = x.dims().vec();
  for (auto [dim, window] : llvm::zip_equal(llvm::drop_begin(dims, 2), windows))
    dim = (dim - 1) * window.stride + window.taps - window.low - window.high;
  if (node.input(2)) {
    PLIANT_ASSIGN_OR_RETURN(dims, node.List(2, x.rank()));
  }
  for (Expr dim : dims)
    builder.Require(shape::LessEqual(0, dim), "would have the negative size {0}", dim);
  return Scatter(Zeros(builder, x.dtype(), dims),
                 InBounds(node.input(1), Product(builder, dims), Negative::kRefused), x);
}

// The input is [N, C * taps, windows].
Result ImportCol2Im(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 3));
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes, node.List(1));
  const int64_t rank = std::ssize(sizes);
  if (rank < 1 || 2 * rank + 2 > kMaxRank)
    return node.Error("cannot make an image with ", rank, " spatial axes");
  PLIANT_ASSIGN_OR_RETURN(const Dims taps, node.List(2, rank));
  PLIANT_ASSIGN_OR_RETURN(Windows windows, DeclaredWindows(node, taps));
  Dims counts;
  for (auto [window, size] : llvm::zip_equal(windows, sizes)) {
    const Expr spare = size + window.low + window.high - window.span();
    builder.Require(shape::LessEqual(0, shape::Min(size, spare)),
                    "has a window of {0}, which does not fit the size {1}", {window.span(), size});
    counts.push_back(shape::FloorDiv(spare, window.stride) + 1);
  }
  PLIANT_RETURN_IF_ERROR(builder.status());
  const Expr channels = shape::FloorDiv(x.dim(1), Product(builder, taps));
  PLIANT_RETURN_IF_ERROR(
      node.ExpectDims(0, {Expr(), channels * Product(builder, taps), Product(builder, counts)}));
  // Each channel is an image of its own, and is [taps..., counts...] at first.
  const Dims dims = Joined(x.dim(0) * channels, Joined(taps, counts));
  Axes interleaved = {0};
  for (int64_t i = 1; i <= rank; ++i) interleaved.insert(interleaved.end(), {rank + i, i});
  const Tensor padded = OverlapAdd(Transpose(Reshape(Widen(x), dims), interleaved), windows);
  Dims lows = {builder.Int(0)};
  for (const Window& window : windows) lows.push_back(-window.low);

  return Cast(SplitAxis(Pad(padded, 0, lows, Joined(dims[0], sizes)), 0, x.dim(0), channels),
              x.dtype());
}

enum class Statistic { kMean, kMax, kNorm };

template <Statistic kStatistic>
Result ImportGlobalPool(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const DType dtype = node.input(0).dtype();
  const Tensor x = Widen(node.input(0));
  const Axes axes = AxisRange(2, x.rank());
  if (kStatistic == Statistic::kMean) return Cast(Mean(x, axes), dtype);
  if (kStatistic == Statistic::kMax) return Cast(Reduce(ReduceKind::kMax, x, axes), dtype);
  const auto sum = [&](Tensor terms) { return Reduce(ReduceKind::kSum, terms, axes); };
  PLIANT_ASSIGN_OR_RETURN(const Tensor y, Norm(node, x, sum));
  return Cast(y, dtype);
}

}  // namespace

constexpr Rules kPoolRules = {
    {"AveragePool", 1, "F",
     "auto_pad:s ceil_mode:b count_include_pad:b dilations:I kernel_shape:I! pads:I strides:I",
     ImportAveragePool},
    {"Col2Im", 18, "Nii", "dilations:I pads:I strides:I", ImportCol2Im},
    {"GlobalAveragePool", 1, "F", "", ImportGlobalPool<Statistic::kMean>},
    {"GlobalLpPool", 2, "F", "p:i", ImportGlobalPool<Statistic::kNorm>},
    {"GlobalMaxPool", 1, "F", "", ImportGlobalPool<Statistic::kMax>},
    {"LpPool", 2, "F", "auto_pad:s ceil_mode:b dilations:I kernel_shape:I! p:i pads:I strides:I",
     ImportLpPool},
    {"MaxPool", 1, "N",
     "auto_pad:s ceil_mode:b dilations:I kernel_shape:I! pads:I storage_order:b strides:I",
     ImportMaxPool, 2},
    {"MaxUnpool", 9, "Fi?i", "kernel_shape:I! pads:I strides:I", ImportMaxUnpool},
    {"com.microsoft.NhwcMaxPool", 1, "E",
     "auto_pad:s ceil_mode:b dilations:I kernel_shape:I! pads:I strides:I", ImportNhwcMaxPool},
};

}  // namespace pliant::onnx
