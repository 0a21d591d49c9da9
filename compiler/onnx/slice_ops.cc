// Ops that cut tensors apart, join them or pad them.
#include <algorithm>

#include "compiler/onnx/op_table.h"

namespace pliant::onnx {
namespace {

// No tensor in memory has a dim this large.
constexpr int64_t kBeyondAnyDim = int64_t{1} << 48;

// An input, or the attribute that older opsets have in its place.
absl::StatusOr<Dims> ListOrAttribute(const Node& node, size_t input, llvm::StringRef attribute,
                                     std::optional<int64_t> length) {
  if (node.input(input)) return node.List(input, length);
  Dims values;
  for (int64_t value : node.Ints(attribute)) values.push_back(node.builder().Int(value));
  if (!length || std::ssize(values) == *length) return values;
  return node.Error("needs ", *length, " elements in '", attribute.str(), "', but has ",
                    values.size());
}

// Counts a negative `bound` from the end, then keeps it from going below `min` or above `max`.
Expr Position(Builder& builder, Expr bound, Expr dim, int64_t min, Expr max) {
  // Exporters write "to the end" as a huge number, and some of them as the greatest int32.
  const int64_t value = bound.constant().value_or(0);
  if (value >= INT32_MAX || value <= -INT32_MAX) {
    if (value > -kBeyondAnyDim && value < kBeyondAnyDim) {
      builder.Require(shape::Less(dim, INT32_MAX),
                      "slices with 32-bit bounds, which cannot cover the size {0}", dim);
    }
    return value > 0 ? max : shape::Min(min, max);
  }
  const Expr from_end = shape::Max(bound + dim, min);
  return builder.Simplify(
      shape::Select(shape::LessEqual(0, bound), shape::Min(bound, max),
                    min == 0 && max != dim ? shape::Min(from_end, max) : from_end));
}

struct Run {
  Expr start;
  Expr size;
};

Run RunOf(Builder& builder, Expr dim, Expr start, Expr end, Expr step, bool forward) {
  const Expr max = forward ? dim : dim - 1;
  const Expr first = Position(builder, start, dim, 0, max);
  const Expr last = Position(builder, end, dim, forward ? 0 : -1, max);
  const Expr span = builder.Simplify(shape::Max(forward ? last - first : first - last, 0));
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
  PLIANT_ASSIGN_OR_RETURN(std::vector<int64_t> given, node.Constants(3, "axes"));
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
    builder.Require(shape::Equal(shape::Mod(dim, count), 0),
                    "cannot split the size {0} into {1} equal parts", {dim, builder.Int(count)});
    return Dims(count, shape::FloorDiv(dim, count));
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

Result ImportConcat(const Node& node) {
  const int64_t rank = node.input(0).rank();
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), rank));
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, rank, rank));
  }
  return Concat(node.inputs(), axis);
}

// Negative pads crop first, and the padding repeats what is left.
Tensor PadFromContents(Tensor x, int64_t axis, Expr low, Expr high, const std::string& mode) {
  Builder& builder = x.builder();
  const Expr size = x.dim(axis) + low + high;
  const Expr kept = builder.Simplify(x.dim(axis) + shape::Min(low, 0) + shape::Min(high, 0));
  builder.Require(
      shape::Or(shape::Less(0, kept), shape::And(shape::Equal(kept, 0), shape::Equal(size, 0))),
      "cannot fill the size {0} from {1} elements", {size, kept});
  x = Slice(x, axis, shape::Max(-low, 0), shape::Max(kept, 0));
  Tensor index = Iota(builder, size) - Scalar(builder, shape::Max(low, 0));
  if (mode == "edge") {
    index = Minimum(Maximum(index, 0), Scalar(builder, kept - 1));
  } else {
    const Tensor period = Scalar(builder, shape::Max(mode == "wrap" ? kept : 2 * kept - 2, 1));
    index = Binary(MapKind::kMod, index, period);
    if (mode == "reflect") index = Minimum(index, period - index);
  }
  return Take(x, index, axis);
}

Result ImportPad(const Node& node) {
  Builder& builder = node.builder();
  Tensor x = node.input(0);
  const std::string mode = node.String("mode", "constant");
  if (mode != "constant" && mode != "edge" && mode != "reflect" && mode != "wrap") {
    return node.Error("has the mode '", mode, "', which Pliant does not support");
  }
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.Constants(3, ""));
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
    if (mode != "constant") x = PadFromContents(x, axis, low, high, mode);
  }
  if (mode != "constant") return x;
  PLIANT_ASSIGN_OR_RETURN(const Tensor fill, node.input(2)
                                                 ? node.ScalarInput(2)
                                                 : Scalar(builder, x.dtype(), node.Float("value")));
  return Pad(x, fill, lows, dims);
}

Result ImportTrilu(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  PLIANT_ASSIGN_OR_RETURN(const Tensor given,
                          node.input(1) ? node.ScalarInput(1) : Scalar(builder, builder.Int(0)));
  const Tensor k = Cast(given, DType::kI64);
  const Tensor column = Iota(builder, x.dim(-1), 1, 2);
  const Tensor diagonal = column - Iota(builder, x.dim(-2), 0, 2);
  return Where(node.Flag("upper", true) ? Le(k, diagonal) : Le(diagonal, k), x, 0);
}

constexpr OpRule kRules[] = {
    {"Concat", 4, "A+", "axis:i!", ImportConcat},
    {"Pad", 2, "F", "mode:s pads:I! value:f", ImportPad},
    {"Pad", 11, "Ai?A", "mode:s", ImportPad},
    {"Pad", 18, "Ai?Ai", "mode:s", ImportPad},
    {"Slice", 1, "A", "axes:I ends:I! starts:I!", ImportSlice},
    {"Slice", 10, "Aii?ii", "", ImportSlice},
    {"Split", 2, "A", "axis:i split:I", ImportSplit, kAnyNumber},
    {"Split", 13, "A?i", "axis:i", ImportSplit, kAnyNumber},
    {"Split", 18, "A?i", "axis:i num_outputs:i", ImportSplit, kAnyNumber},
    {"Trilu", 14, "A?i", "upper:b", ImportTrilu},
};

}  // namespace

llvm::ArrayRef<OpRule> SliceRules() { return kRules; }

}  // namespace pliant::onnx
