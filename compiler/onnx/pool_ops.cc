// Pools, as reductions over the taps of sliding windows or over whole images.
#include <cmath>

#include "compiler/onnx/op_table.h"
#include "compiler/onnx/windows.h"

namespace pliant::onnx {
namespace {

// Greater than any position, and exact as a double.
constexpr double kNowhere = 0x1p62;

absl::StatusOr<Windows> PoolWindows(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 5));
  PLIANT_ASSIGN_OR_RETURN(const auto sizes,
                          SpatialInts(node, "kernel_shape", node.input(0).rank() - 2, 1));
  Dims taps;
  for (int64_t size : sizes) taps.push_back(node.builder().Int(size));
  return PlacedWindows(node, taps);
}

Tensor SumOfTaps(Tensor x, const Windows& windows) {
  const Axes taps = TapAxes(windows);
  return DropAxes(Reduce(ReduceKind::kSum, Slide(x, windows, 0), taps), taps);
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
  Tensor first = DropAxes(Reduce(ReduceKind::kMin, candidates, taps), taps);
  if (node.Flag("storage_order")) {
    Tensor rest = std::exchange(first, Scalar(builder, builder.Int(0)));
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
  const Tensor patches = Slide(x, windows, LeastOf(x.dtype()));
  const Tensor greatest = Reduce(ReduceKind::kMax, patches, TapAxes(windows));
  const Tensor y = Finish(node, DropAxes(greatest, TapAxes(windows)));
  if (node.output_count() < 2) return y;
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
  return Finish(node, SumOfTaps(x, windows) / count);
}

absl::StatusOr<Tensor> Norm(const Node& node, Tensor x, llvm::function_ref<Tensor(Tensor)> sum) {
  const int64_t p = node.Int("p", 2);
  if (p < 1) return node.Error("has p = ", p, ", which must be at least 1");
  if (p == 2) return Sqrt(sum(x * x));
  return Binary(MapKind::kPow, sum(Binary(MapKind::kPow, Abs(x), p)), 1.0 / p);
}

Result ImportLpPool(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Windows windows, PoolWindows(node));
  const auto sum = [&](Tensor terms) { return SumOfTaps(terms, windows); };
  PLIANT_ASSIGN_OR_RETURN(const Tensor y, Norm(node, Widen(ChannelsLast(node.input(0))), sum));
  return Finish(node, y);
}

Result ImportNhwcMaxPool(const Node& node) { return ImportWithChannelsLast(node, ImportMaxPool); }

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

constexpr OpRule kRules[] = {
    {"AveragePool", 1, "F",
     "auto_pad:s ceil_mode:b count_include_pad:b dilations:I kernel_shape:I! pads:I strides:I",
     ImportAveragePool},
    {"GlobalAveragePool", 1, "F", "", ImportGlobalPool<Statistic::kMean>},
    {"GlobalLpPool", 2, "F", "p:i", ImportGlobalPool<Statistic::kNorm>},
    {"GlobalMaxPool", 1, "F", "", ImportGlobalPool<Statistic::kMax>},
    {"LpPool", 2, "F", "auto_pad:s ceil_mode:b dilations:I kernel_shape:I! p:i pads:I strides:I",
     ImportLpPool},
    {"MaxPool", 1, "N",
     "auto_pad:s ceil_mode:b dilations:I kernel_shape:I! pads:I storage_order:b strides:I",
     ImportMaxPool, 2},
    {"com.microsoft.NhwcMaxPool", 1, "E",
     "auto_pad:s ceil_mode:b dilations:I kernel_shape:I! pads:I strides:I", ImportNhwcMaxPool},
};

}  // namespace

llvm::ArrayRef<OpRule> PoolRules() { return kRules; }

}  // namespace pliant::onnx
