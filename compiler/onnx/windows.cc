#include "compiler/onnx/windows.h"

#include <algorithm>

namespace pliant::onnx {
namespace {

void PadToSame(Window& window, Expr size, AutoPad mode, Builder& builder) {
  window.count = shape::CeilDiv(size, window.stride);
  const Expr total =
      builder.Simplify(shape::Max((window.count - 1) * window.stride + window.span() - size, 0));
  window.low = shape::FloorDiv(mode == AutoPad::kSameUpper ? total : total + 1, 2);
  window.high = total - window.low;
}

void CountWindows(Window& window, Expr size, bool rounds_up, Builder& builder) {
  const Expr padded = size + window.low + window.high;
  window.overhang = rounds_up ? window.stride - 1 : 0;
  const Expr room = padded + window.overhang - window.span();
  builder.Require(shape::LessEqual(0, room),
                  "has a window of {0}, which does not fit an axis of {1} with its padding; the "
                  "input must be larger",
                  {window.span(), padded});
  window.count = shape::FloorDiv(room, window.stride) + 1;
  // Rounding up adds no window that would start in the padding at the end.
  if (rounds_up) {
    window.count = shape::Min(window.count, shape::CeilDiv(size + window.low, window.stride));
  }
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> SpatialInts(const Node& node, const char* name, size_t length,
                                                 int64_t least) {
  if (!node.Has(name)) return std::vector<int64_t>(length, least);
  std::vector<int64_t> values = node.Ints(name);
  if (values.size() != length) {
    return node.Error("has ", values.size(), " values in '", name, "', but its input of rank ",
                      node.input(0).rank(), " needs ", length);
  }
  for (int64_t value : values) {
    if (value < least || value > INT32_MAX) {
      return node.Error("has ", value, " in '", name, "', which must be from ", least, " to ",
                        INT32_MAX);
    }
  }
  return values;
}

absl::StatusOr<AutoPad> AutoPadOf(const Node& node) {
  const std::string mode = node.String("auto_pad");
  if (mode.empty() || mode == "NOTSET") return AutoPad::kNotSet;
  if (llvm::any_of(node.Ints("pads"), [](int64_t pad) { return pad != 0; })) {
    return node.Error("has both auto_pad and pads; give only one");
  }
  if (mode == "VALID") return AutoPad::kValid;
  if (mode == "SAME_UPPER") return AutoPad::kSameUpper;
  if (mode == "SAME_LOWER") return AutoPad::kSameLower;
  return node.Error("has auto_pad '", mode,
                    "', which is none of NOTSET, VALID, SAME_UPPER and SAME_LOWER");
}

absl::StatusOr<Windows> DeclaredWindows(const Node& node, llvm::ArrayRef<Expr> taps) {
  Builder& builder = node.builder();
  const size_t rank = taps.size();
  PLIANT_ASSIGN_OR_RETURN(const auto strides, SpatialInts(node, "strides", rank, 1));
  PLIANT_ASSIGN_OR_RETURN(const auto dilations, SpatialInts(node, "dilations", rank, 1));
  PLIANT_ASSIGN_OR_RETURN(const auto pads, SpatialInts(node, "pads", 2 * rank, 0));
  Windows windows;
  for (size_t i = 0; i < rank; ++i) {
    builder.Require(shape::Less(0, taps[i]), "has a kernel of size {0}; it must be at least 1",
                    taps[i]);
    windows.push_back({.taps = builder.Simplify(taps[i]),
                       .stride = strides[i],
                       .dilation = dilations[i],
                       .low = builder.Int(pads[i]),
                       .high = builder.Int(pads[rank + i])});
  }
  return windows;
}

absl::StatusOr<Windows> PlacedWindows(const Node& node, llvm::ArrayRef<Expr> taps) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const AutoPad mode, AutoPadOf(node));
  PLIANT_ASSIGN_OR_RETURN(Windows windows, DeclaredWindows(node, taps));
  for (auto [window, size] : llvm::zip_equal(windows, node.input(0).dims().drop_front(2))) {
    if (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) {
      PadToSame(window, size, mode, builder);
    } else {
      CountWindows(window, size, mode == AutoPad::kNotSet && node.Flag("ceil_mode"), builder);
    }
    window.count = builder.Simplify(window.count);
  }
  if (builder.contradiction()) return builder.contradiction()->status;
  return windows;
}

Tensor ChannelsLast(Tensor x) {
  Axes permutation = AxisRange(0, x.rank());
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return Transpose(x, permutation);
}

Tensor ChannelsFirst(Tensor x) {
  Axes permutation = AxisRange(0, x.rank());
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return Transpose(x, permutation);
}

Result ImportWithChannelsLast(const Node& node, Result (*import)(const Node&)) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3));
  Tensors inputs = node.inputs();
  inputs[0] = ChannelsFirst(inputs[0]);
  PLIANT_ASSIGN_OR_RETURN(const Outputs outputs, import(node.With(inputs, node.attributes())));
  return ChannelsLast(outputs.tensors[0]);
}

Tensor Slide(Tensor x, const Windows& windows, double fill) {
  Builder& builder = x.builder();
  Dims low(x.rank(), builder.Int(0));
  Dims padded = x.dims().vec();
  for (auto [i, window] : llvm::enumerate(windows)) {
    low[i + 1] = window.low;
    padded[i + 1] = padded[i + 1] + window.low + window.high + window.overhang;
  }
  x = Pad(x, Scalar(builder, x.dtype(), fill), low, padded);
  for (auto [window, taps_axis] : llvm::zip_equal(windows, TapAxes(windows))) {
    const int64_t axis = taps_axis - 1;
    Dims dims = x.dims().vec();
    dims[axis] = builder.Simplify(window.count);
    dims.insert(dims.begin() + taps_axis, builder.Simplify(window.taps));
    if (window.taps.Is(1) && window.stride == 1) {
      x = Reshape(Slice(x, axis, builder.Int(0), window.count), dims);
    } else {
      x = builder.Emit<ir::WindowOp>(x.type().withDims(dims), x.value(), axis, window.stride,
                                     window.dilation);
    }
  }
  return x;
}

Axes TapAxes(const Windows& windows) {
  Axes axes = AxisRange(1, windows.size() + 1);
  for (int64_t& axis : axes) axis *= 2;
  return axes;
}

}  // namespace pliant::onnx
