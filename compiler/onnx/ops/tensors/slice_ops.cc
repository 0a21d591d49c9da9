// Ops that cut tensors apart, join them or pad them.

#include "compiler/onnx/graph/op_table.h"
#include "shape_analysis/cost.h"

namespace pliant::onnx {
namespace {

// No tensor in memory has a dim this large.
constexpr int64_t kBeyondAnyDim = int64_t{1} << 48;
constexpr int kMostPartsOfASpan = 8;

// An input, or the attribute that older opsets have in its place.
absl::StatusOr<Dims> ListOrAttribute(const Node& node, size_t input, llvm::StringRef attribute,
                                     std::optional<int64_t> length) {
  if (node.input(input)) return node.List(input, length);
  Dims values = node.builder().Ints(node.Ints(attribute));
  if (!length || std::ssize(values) == *length) return values;
  return node.Error("needs ", *length, " elements in '", attribute.str(), "', but has ",
                    values.size());
}

// Counts a negative `bound` from the end, then keeps it from going below `min` or above `max`.
Expr Position(Builder& builder, Expr bound, Expr dim, int64_t min, Expr max) {
  // Exporters write "to the end" as a huge number, and some of them as the greatest int32.
  const int64_t value = bound.constant().value_or(0);
  const bool is_endless =
      value <= -kBeyondAnyDim || value >= kBeyondAnyDim ||
      ((value <= -INT32_MAX || value >= INT32_MAX) &&
       builder.Expect(shape::Less(dim, INT32_MAX), builder.Int(1),
                      "slices with 32-bit bounds, which cannot cover the size {0}", dim));
  if (is_endless) return value > 0 ? max : shape::Min(min, max);
  const Expr from_end = shape::Max(bound + dim, min);
  return builder.Simplify(
      shape::Select(shape::LessEqual(0, bound), shape::Min(bound, max),
                    min == 0 && max != dim ? shape::Min(from_end, max) : from_end));
}

// `a` for max(a, 0).
Expr WithoutFloor(Expr size) {
  if (size.kind() != shape::ExprKind::kMax || size.operands().size() != 2) return size;
  if (size.operands()[0].Is(0)) return size.operands()[1];
  return size.operands()[1].Is(0) ? size.operands()[0] : size;
}

struct Run {
  Expr start;
  Expr size;
};

Run RunOf(Builder& builder, Expr dim, Expr start, Expr end, Expr step, bool forward) {
  const Expr max = forward ? dim : dim - 1;
  const Expr first = Position(builder, start, dim, 0, max);
  const Expr last = Position(builder, end, dim, forward ? 0 : -1, max);
  Expr span = builder.Simplify(shape::Max(forward ? last - first : first - last, 0));
  // In a chain of slices, a formula that has `dim` only once stays short.
  const bool cuts_end = end.constant() < 0 && end.constant() > -kBeyondAnyDim;
  if (forward && start.constant() >= 0 && start.constant() < kBeyondAnyDim && end.constant() &&
      !shape::HasAtMostParts(span, kMostPartsOfASpan))
    span = builder.Simplify(
        shape::Max((cuts_end ? WithoutFloor(dim) + end : WithoutFloor(last)) - start, 0));
  return {first, shape::FloorDiv(span - 1, forward ? step : -step) + 1};
}

Tensor SliceAxis(Tensor x, int64_t axis, Expr start, Expr end, Expr step) {
  Builder& builder = x.builder();
  builder.Require(shape::NotEqual(step, 0), "has a step of 0");
  if (step.constant() || step.kind() == shape::ExprKind::kSymbol) {
    step = builder.Simplify(shape::Max(shape::Min(step, kBeyondAnyDim), -kBeyondAnyDim));
  }
  const Expr forward = builder.Simplify(shape::LessEqual(0, step));
  const Run run = RunOf(builder, x.dim(axis), start, end, step, !forward.Is(0));
  if (forward.constant()) return Slice(x, axis, run.start, run.size, step);
  const Run back = RunOf(builder, x.dim(axis), start, end, step, /*forward=*/false);
  return Slice(x, axis, shape::Select(forward, run.start, back.start),
               shape::Max(shape::Select(forward, run.size, back.size), 0), step);
}

Result ImportSlice(const Node& node) {
  Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(std::vector<int64_t> given, node.GivenAxes(3, "axes"));
  const bool has_axes = node.input(3) || node.Has("axes");
  PLIANT_ASSIGN_OR_RETURN(
      const Dims starts,
      ListOrAttribute(node, 1, "starts", has_axes ? std::optional(given.size()) : std::nullopt));
  const int64_t count = starts.size();
  PLIANT_ASSIGN_OR_RETURN(const Axes axes,
                          node.AxisList(has_axes ? given : AxisRange(0, count), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const Dims ends, ListOrAttribute(node, 2, "ends", count));
  PLIANT_ASSIGN_OR_RETURN(const Dims steps,
                          node.input(4) ? node.List(4, count) : Dims(count, node.builder().Int(1)));
  for (int64_t i = 0; i < count; ++i) x = SliceAxis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

absl::StatusOr<Dims> SplitSizes(const Node& node, Expr dim) {
  Builder& builder = node.builder();
  const int64_t count = node.output_count();
  if (node.input(1) || node.Has("split")) {
    if (node.Has("num_outputs")) return node.Error("has both sizes and num_outputs");
    return ListOrAttribute(node, 1, "split", count);
  }
  if (!node.Has("num_outputs")) {
    return Dims(
        count, DivideEvenly(builder, dim, count, "cannot split the size {0} into {1} equal parts"));
  }
  if (node.Int("num_outputs") != count) {
    return node.Error("has num_outputs = ", node.Int("num_outputs"), ", but ", count, " outputs");
  }
  Dims sizes(count, shape::CeilDiv(dim, count));
  sizes.back() = dim - sizes[0] * (count - 1);
  return sizes;
}

Result ImportSplit(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes, SplitSizes(node, x.dim(axis)));
  for (Expr size : sizes) {
    builder.Require(shape::LessEqual(0, size), "cannot split a part of size {0} from the size {1}",
                    {size, x.dim(axis)});
  }
  const Expr total = builder.exprs().Sum(sizes);
  builder.Require(shape::Equal(total, x.dim(axis)),
                  "cannot split the size {0} into parts that add up to {1}", {x.dim(axis), total});
  Tensors parts;
  Expr start = builder.Int(0);
  for (Expr size : sizes) {
    parts.push_back(Slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

// A part with nothing on `axis` may have any other dims, as in ONNX Runtime. The first part that
// has something decides them.
Tensors WithEmptyPartsFitted(Tensors parts, int64_t axis) {
  constexpr char kMismatch[] =
      "cannot join tensors with sizes {0} and {1} on axis {2}; they must be equal";
  Builder& builder = parts[0].builder();
  const auto is_empty = [&](Tensor part) { return shape::Equal(part.dim(axis), 0); };
  Dims dims = parts[0].dims().vec();
  Expr filled = dims[axis];
  for (Tensor part : llvm::drop_begin(parts)) {
    for (auto [i, dim] : llvm::enumerate(dims)) {
      const Expr same = shape::Equal(dim, part.dim(i));
      if (std::cmp_equal(i, axis) || same.Is(1)) continue;
      const Expr all_empty = shape::Equal(filled, 0);
      const Expr valid = shape::Or(same, shape::Or(all_empty, is_empty(part)));
      if (builder.Expect(same, valid, kMismatch, {dim, part.dim(i), builder.Int(i)})) continue;
      dim = builder.Simplify(
          shape::Select(shape::And(all_empty, shape::Not(is_empty(part))), part.dim(i), dim));
      if (dim.kind() == shape::ExprKind::kSelect && !builder.contradiction())
        dim = builder.NameOf(dim);
    }
    filled = filled + part.dim(axis);
    if (!shape::HasAtMostParts(filled, kMostPartsOfAKeptFormula)) filled = builder.NameOf(filled);
  }
  if (builder.contradiction()) return parts;
  for (Tensor& part : parts) {
    dims[axis] = part.dim(axis);
    part = Reshape(part, dims);
  }
  return parts;
}

Result ImportConcat(const Node& node) {
  const int64_t rank = node.input(0).rank();
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), rank));
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, rank, rank));
  }
  return Concat(WithEmptyPartsFitted(node.inputs(), axis), axis);
}

// Negative pads crop first, and the padding repeats what is left. Gives all of the padded axis, or
// `count` positions from `first` on.
Tensor PadFromContents(Tensor x, int64_t axis, Expr low, Expr high, const std::string& mode,
                       Expr first = {}, Expr count = {}) {
  Builder& builder = x.builder();
  const Expr size = x.dim(axis) + low + high;
  const Expr kept = builder.Simplify(x.dim(axis) + shape::Min(low, 0) + shape::Min(high, 0));
  builder.Require(
      shape::Or(shape::Less(0, kept), shape::And(shape::Equal(kept, 0), shape::Equal(size, 0))),
      "cannot fill the size {0} from {1} elements", {size, kept});
  x = Slice(x, axis, shape::Max(-low, 0), shape::Max(kept, 0));
  Tensor index = Iota(builder, count ? count : size) -
                 Scalar(builder, count ? low - first : shape::Max(low, 0));
  if (mode == "edge") {
    index = Minimum(Maximum(index, 0), Scalar(builder, kept - 1));
  } else {
    const Tensor period = Scalar(builder, shape::Max(mode == "wrap" ? kept : 2 * kept - 2, 1));
    index = Binary(MapKind::kMod, index, period);
    if (mode == "reflect") index = Minimum(index, period - index);
  }
  return Take(x, index, axis);
}

// The middle of the last axis needs no look-up, so it is a part of its own.
Tensor PadFromContents(Tensor x, const Dims& lows, const Dims& dims, const std::string& mode) {
  Builder& builder = x.builder();
  const auto high = [&](int64_t axis) { return dims[axis] - x.dim(axis) - lows[axis]; };
  const auto is_padded = [&](int64_t axis) { return !lows[axis].Is(0) || !high(axis).Is(0); };
  int64_t rank = x.rank();
  Tensors parts = {x};
  if (const int64_t last = rank - 1;
      rank > 0 && is_padded(last) && lows[last].constant() >= 0 && high(last).constant() >= 0) {
    const auto edge = [&](Expr first, Expr count) {
      return PadFromContents(x, last, lows[last], high(last), mode, first, count);
    };
    parts = {edge(builder.Int(0), lows[last]), x, edge(lows[last] + x.dim(last), high(last))};
    --rank;
  }
  for (Tensor& part : parts) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (is_padded(axis)) part = PadFromContents(part, axis, lows[axis], high(axis), mode);
    }
  }
  return parts.size() == 1 ? parts[0] : Concat(parts, rank);
}

Result ImportPad(const Node& node) {
  Builder& builder = node.builder();
  Tensor x = node.input(0);
  const std::string mode = node.String("mode", "constant");
  if (mode != "constant" && mode != "edge" && mode != "reflect" && mode != "wrap") {
    return node.Error("has the mode '", mode, "', which Pliant does not support");
  }
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.GivenAxes(3, ""));
  PLIANT_ASSIGN_OR_RETURN(const Axes axes,
                          node.AxisList(node.input(3) ? given : AxisRange(0, x.rank()), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const Dims pads, ListOrAttribute(node, 1, "pads", 2 * axes.size()));
  Dims lows(x.rank(), builder.Int(0));
  Dims dims = x.dims().vec();
  for (auto [i, axis] : llvm::enumerate(axes)) {
    const Expr low = lows[axis] = pads[i];
    const Expr high = pads[axes.size() + i];
    if (low.Is(0) && high.Is(0)) continue;
    builder.Require(shape::LessEqual(0, dims[axis] + low + high),
                    "cannot pad the size {0} by {1} and {2}, which removes more than there is",
                    {dims[axis], low, high});
    dims[axis] = dims[axis] + low + high;
  }
  if (mode != "constant") return PadFromContents(x, lows, dims, mode);
  PLIANT_ASSIGN_OR_RETURN(const Tensor fill, node.ScalarOr(2, x.dtype(), node.Float("value")));
  return Pad(x, fill, lows, dims);
}

// Each axis is cut or padded by as much at its start as at its end, or by one less.
Result ImportCenterCropPad(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(
      const Axes axes,
      node.AxisList(node.Has("axes") ? node.Ints("axes") : AxisRange(0, x.rank()), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes, node.List(1, axes.size()));
  Dims lows(x.rank(), builder.Int(0));
  Dims dims = x.dims().vec();
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    builder.Require(shape::LessEqual(0, size), "is given the negative size {0}", size);
    lows[axis] = shape::TruncDiv(size - dims[axis], 2);
    dims[axis] = size;
  }
  return Pad(x, 0, lows, dims);
}

// An op from before ONNX 1.5. `border` is the left, top, right and bottom.
Result ImportCrop(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 4, 4));
  PLIANT_ASSIGN_OR_RETURN(const Dims border, ListOrAttribute(node, 1, "border", 4));
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes,
                          ListOrAttribute(node, 1, "scale", node.Has("scale") ? 2 : 0));
  Tensor x = node.input(0);
  for (int64_t i : {0, 1}) {
    const Expr start = border[1 - i];
    const Expr size = sizes.empty() ? x.dim(2 + i) - start - border[3 - i] : sizes[i];
    builder.Require(shape::And(shape::LessEqual(0, shape::Min(start, size)),
                               shape::LessEqual(start + size, x.dim(2 + i))),
                    "cannot take {0} elements from position {1} of {2}",
                    {size, start, x.dim(2 + i)});
    x = Slice(x, 2 + i, start, size);
  }
  return x;
}

Result ImportTrilu(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  PLIANT_ASSIGN_OR_RETURN(const Tensor given, node.ScalarOr(1, DType::kI64, 0));
  const Tensor k = Cast(given, DType::kI64);
  const Tensor column = Iota(builder, x.dim(-1), 1, 2);
  const Tensor diagonal = column - Iota(builder, x.dim(-2), 0, 2);
  return Where(node.Flag("upper", true) ? Le(k, diagonal) : Le(diagonal, k), x, 0);
}

}  // namespace

constexpr Rules kSliceRules = {
    {"CenterCropPad", 18, "Ai", "axes:I", ImportCenterCropPad},
    {"Crop", 1, "F", "border:I! scale:I", ImportCrop},
    {"DynamicSlice", 1, "Aii?i", "", ImportSlice},
    {"Concat", 4, "A+", "axis:i!", ImportConcat},
    {"Pad", 2, "F", "mode:s pads:I! value:f", ImportPad},
    {"Pad", 11, "Ai?A", "mode:s", ImportPad},
    {"Pad", 18, "Ai?Ai", "mode:s", ImportPad},
    {"Slice", 1, "A", "axes:I ends:I! starts:I!", ImportSlice},
    {"Slice", 10, "Aii?ii", "", ImportSlice},
    {"Split", 2, "A", "axis:i split:I", ImportSplit, kAnyNumber},
    {"Split", 13, "A?i", "axis:i num_outputs:i@18", ImportSplit, kAnyNumber},
    {"Trilu", 14, "A?i", "upper:b", ImportTrilu},
    {"com.microsoft.Trilu", 1, "A?i", "upper:b", ImportTrilu},
};

}  // namespace pliant::onnx
