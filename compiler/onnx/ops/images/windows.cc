#include "compiler/onnx/ops/images/windows.h"

namespace pliant::onnx {
namespace {

void PadToSame(Window& window, Expr size, AutoPad mode, Builder& builder) {
  window.count = shape::CeilDiv(size, window.stride);
  const Expr total =
      builder.Simplify(shape::Max((window.count - 1) * window.stride + window.span() - size, 0));
  window.low = shape::FloorDiv(mode == AutoPad::kSameUpper ? total : total + 1, 2);
  window.high = total - window.low;
}

// ONNX Runtime rounds a pool's count towards 0. So an axis that is shorter than the window by less
// than a stride has one window, and by less than two strides none.
void CountWindows(Window& window, Expr size, bool rounds_up, Fit fit, Builder& builder) {
  const Expr padded = size + window.low + window.high;
  const Expr spare = padded - window.span();
  window.overhang = rounds_up ? window.stride - 1 : 0;
  const Expr fits = shape::LessEqual(0, spare + window.overhang);
  const Expr valid = fit == Fit::kWhole ? fits : shape::Less(-2 * window.stride, spare);
  if (builder.Expect(fits, valid,
                     "has a window of {0}, which does not fit an axis of {1} with its padding; the "
                     "input must be larger",
                     {window.span(), padded})) {
    window.count = shape::FloorDiv(spare + window.overhang, window.stride) + 1;
  } else {
    window.overhang = window.stride - 1;
    window.count = shape::Max(
        (rounds_up ? shape::CeilDiv(spare, window.stride) : shape::TruncDiv(spare, window.stride)) +
            1,
        0);
  }
  // Rounding up adds no window that would start in the padding at the end.
  if (rounds_up) {
    window.count = shape::Min(window.count, shape::CeilDiv(size + window.low, window.stride));
  }
}

// `axis` runs over the windows, and the next over their taps. Both are cut into steps of one
// stride, so that step p of the result is the sum over j of step j of window p - j.
Tensor OverlapAddAlong(Tensor x, int64_t axis, const Window& window) {
  constexpr int64_t kMostStepsWrittenOut = 4;
  Builder& builder = x.builder();
  const Expr count = x.dim(axis);
  const int64_t spacing = window.stride == 1 ? window.dilation : 1;
  if (spacing != window.dilation) {
    x = JoinAxes(WithSize(InsertAxis(x, axis + 2), axis + 2, window.dilation), axis + 1);
  }
  const Expr steps = window.stride == 1
                         ? window.taps
                         : builder.Simplify(shape::CeilDiv(window.span(), window.stride));
  x = SplitAxis(WithSize(x, axis + 1, steps * window.stride), axis + 1, steps, window.stride);
  const Dims dims = x.DimsWith(axis, count + (steps - 1) * spacing);
  if (steps.constant() > 1 && steps.constant() <= kMostStepsWrittenOut) {
    Tensor sum;
    for (int64_t step = 0; step < steps.constant(); ++step) {
      const Tensor term = PadAxis(Slice(x, axis + 1, step, 1), 0, axis, step * spacing, dims[axis]);
      sum = sum ? sum + term : term;
    }
    x = sum;
  } else if (!steps.Is(1)) {
    const Tensor source = Iota(builder, dims[axis], axis, x.rank()) -
                          Iota(builder, steps, axis + 1, x.rank()) * spacing;
    const Tensor nearest = Clamp(source, 0, Scalar(builder, count - 1));
    x = Reduce(ReduceKind::kSum,
               Where(Eq(source, nearest), GatherAlong(x, BroadcastTo(nearest, dims), axis), 0),
               {axis + 1});
  }
  return WithSize(JoinAxes(DropAxes(x, {axis + 1}), axis), axis,
                  (count - 1) * window.stride + window.span());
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

absl::StatusOr<Windows> PlacedWindows(const Node& node, llvm::ArrayRef<Expr> taps, Fit fit) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const AutoPad mode, AutoPadOf(node));
  PLIANT_ASSIGN_OR_RETURN(Windows windows, DeclaredWindows(node, taps));
  for (auto [window, size] : llvm::zip_equal(windows, node.input(0).dims().drop_front(2))) {
    if (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) {
      PadToSame(window, size, mode, builder);
    } else {
      CountWindows(window, size, mode == AutoPad::kNotSet && node.Flag("ceil_mode"), fit, builder);
    }
    window.count = builder.Simplify(window.count);
  }
  PLIANT_RETURN_IF_ERROR(builder.status());
  return windows;
}

Tensor ChannelsLast(Tensor x) { return MoveAxis(x, 1, x.rank() - 1); }
Tensor ChannelsFirst(Tensor x) { return MoveAxis(x, x.rank() - 1, 1); }

Result ImportWithChannelsLast(const Node& node, Result (*import)(const Node&)) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3));
  Tensors inputs = node.inputs();
  inputs[0] = ChannelsFirst(inputs[0]);
  PLIANT_ASSIGN_OR_RETURN(const Outputs outputs, import(node.With(inputs, node.attributes())));
  return ChannelsLast(outputs.tensors()[0]);
}

Tensor Slide(Tensor x, const Windows& windows, double fill) {
  Builder& builder = x.builder();
  Dims low(x.rank(), builder.Int(0));
  Dims padded = x.dims().vec();
  for (auto [i, window] : llvm::enumerate(windows)) {
    low[i + 1] = window.low;
    padded[i + 1] = padded[i + 1] + window.low + window.high + window.overhang;
  }
  x = Pad(x, fill, low, padded);
  for (auto [window, taps_axis] : llvm::zip_equal(windows, TapAxes(windows))) {
    const int64_t axis = taps_axis - 1;
    Dims dims = x.DimsWith(axis, builder.Simplify(window.count));
    dims.insert(dims.begin() + taps_axis, builder.Simplify(window.taps));
    if (window.taps.Is(1) && window.stride == 1) {
      x = Reshape(Slice(x, axis, 0, window.count), dims);
    } else {
      x = builder.Emit<ir::WindowOp>(x.type().withDims(dims), x.value(), axis, window.stride,
                                     window.dilation);
    }
  }
  return x;
}

Tensor OverlapAdd(Tensor patches, const Windows& windows) {
  for (auto [i, window] : llvm::enumerate(windows))
    patches = OverlapAddAlong(patches, i + 1, window);
  return patches;
}

Axes TapAxes(const Windows& windows) {
  Axes axes = AxisRange(1, windows.size() + 1);
  for (int64_t& axis : axes) axis *= 2;
  return axes;
}

}  // namespace pliant::onnx
