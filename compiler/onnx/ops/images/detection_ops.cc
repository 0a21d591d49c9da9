// Ops on boxes: choosing among them, and pooling the regions of an image that they cover.
#include <limits>

#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/resample.h"
#include "compiler/onnx/ops/images/windows.h"

namespace pliant::onnx {
namespace {

// ---- NonMaxSuppression

// [batch, 5, boxes]: the lower ends on both axes, the upper ends, and the area.
Tensor Extents(const Node& node) {
  const Tensor boxes = Widen(Refresh(node.input(0)));
  Tensors rows(4);
  for (int64_t axis : {0, 1}) {
    const Tensor a = Pick(boxes, 2, axis);
    const Tensor b = Pick(boxes, 2, axis + 2);
    const bool centred = node.Flag("center_point_box");
    rows[axis] = centred ? a - b / 2 : Minimum(a, b);
    rows[axis + 2] = centred ? a + b / 2 : Maximum(a, b);
  }
  rows.push_back((rows[2] - rows[0]) * (rows[3] - rows[1]));
  return Stack(rows, 1);
}

// Which of the boxes in `extents` share more than `threshold` of their union with `chosen`.
Tensor Overlap(Tensor extents, Tensor chosen, Tensor threshold) {
  const auto shared = [&](int64_t axis) {
    return Minimum(Pick(extents, 0, axis + 2), Pick(chosen, 0, axis + 2)) -
           Maximum(Pick(extents, 0, axis), Pick(chosen, 0, axis));
  };
  const Tensor width = shared(0);
  const Tensor height = shared(1);
  const Tensor both = width * height;
  return Lt(0, width) & Lt(0, height) &
         Lt(threshold, both / (Pick(extents, 0, 4) + Pick(chosen, 0, 4) - both));
}

// The positions of up to `most` boxes, the best first. Each step strikes out, with a score of -inf,
// the best box that is left and all that overlap it.
absl::StatusOr<Tensor> Suppress(const Node& node, Tensor extents, Tensor scores, Tensor threshold,
                                Expr most) {
  Builder& builder = node.builder();
  const double least = std::numeric_limits<float>::lowest();
  scores = Where(Lt(least, scores), scores, least);
  const auto step = [&](Expr, const Tensors& carried) -> absl::StatusOr<Turn> {
    const Tensor best = carried[1];
    const Tensor struck = Overlap(extents, Take(extents, best, 1), threshold) |
                          Eq(Iota(builder, scores.dim(0)), best);
    const Tensor left = Where(struck, -kInfinity, carried[0]);
    const Tensor next = ArgExtreme(ReduceKind::kMax, left, 0);
    return Turn{.carried = {left, next},
                .stacked = {best},
                .continues = ValueOf(Lt(-kInfinity, Reduce(ReduceKind::kMax, left, {0})))};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all,
                          Repeat(node, shape::Min(most, scores.dim(0)),
                                 {scores, ArgExtreme(ReduceKind::kMax, scores, 0)}, step));
  return Flatten(all.stacked[0]);
}

Result ImportNonMaxSuppression(const Node& node) {
  enum : size_t { kBoxes, kScores, kMost, kOverlap, kLeastScore };
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBoxes, {Expr(), Expr(), builder.Int(4)}));
  PLIANT_RETURN_IF_ERROR(
      node.ExpectDims(kScores, {node.input(kBoxes).dim(0), Expr(), node.input(kBoxes).dim(1)}));
  const Tensor scores = Widen(Refresh(node.input(kScores)));
  const Expr classes = shape::Max(scores.dim(1), 1);
  PLIANT_ASSIGN_OR_RETURN(const Expr most, node.ScalarValue(kMost, builder.Int(0)));
  PLIANT_ASSIGN_OR_RETURN(const Tensor overlap, node.ScalarOr(kOverlap, DType::kF32, 0));
  PLIANT_ASSIGN_OR_RETURN(const Tensor least, node.ScalarInput(kLeastScore));
  const Tensor extents = Extents(node);
  const Tensor lists = JoinAxes(scores, 0);
  // Gives flat positions in the scores.
  const auto one_class = [&](Expr list, const Tensors&) -> absl::StatusOr<Turn> {
    const Tensor own = Pick(lists, 0, list);
    const Tensor candidates =
        least ? TruePositions(Lt(Widen(least), own)) : Iota(builder, own.dim(0));
    PLIANT_ASSIGN_OR_RETURN(
        const Tensor kept,
        Suppress(node, Take(Pick(extents, 0, shape::FloorDiv(list, classes)), candidates, 1),
                 Take(own, candidates, 0), Widen(overlap), most));
    return Turn{.joined = {Take(candidates, kept, 0) + Scalar(builder, list * own.dim(0))}};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, lists.dim(0), {}, one_class));
  const Tensor boxes = Scalar(builder, shape::Max(scores.dim(2), 1));
  const Tensor list = all.joined[0] / boxes;
  return Stack(
      {list / Scalar(builder, classes), Binary(MapKind::kRem, list, Scalar(builder, classes)),
       all.joined[0] - list * boxes},
      1);
}

// ---- Regions

// Reads [N, H, W, C] at these positions, which broadcast to [..., 1], for all channels.
Tensor Pixels(Tensor images, Tensor image, Tensor row, Tensor column) {
  Builder& builder = images.builder();
  Dims dims =
      BroadcastDims(builder, BroadcastDims(builder, image.dims(), row.dims()), column.dims());
  dims.back() = images.dim(3);
  return Gather(images, {image, row, column}, {-1, -1, -1, std::ssize(dims) - 1}, dims,
                Negative::kRefused);
}

// Gives [R, rows, columns, C] for `boxes` of [R, 4], in the `numbers`-th of `images`.
Tensor AlignRegions(const Node& node, Tensor images, Tensor boxes, Tensor numbers,
                    bool half_pixel) {
  // The terms are [R, rows, columns, (samples, taps) for each axis, C].
  constexpr int64_t kRank = 8;
  Builder& builder = node.builder();
  const auto as_float = [&](Tensor x) { return Cast(x, boxes.dtype()); };
  boxes = AppendAxes(boxes, kRank - 1) * node.Float("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  Tensors positions;
  Tensors weights;
  Expr count = builder.Int(1);
  for (int64_t i : {0, 1}) {
    const int64_t bins = node.Int(i == 0 ? "output_height" : "output_width", 1);
    const Tensor start = Pick(boxes, 1, 1 - i);
    const Tensor length = Pick(boxes, 1, 3 - i) - start;
    const Tensor bin = (half_pixel ? length : Maximum(length, 1)) / bins;
    const Expr samples = node.Int("sampling_ratio") > 0
                             ? builder.Int(node.Int("sampling_ratio"))
                             : SizeFrom(Maximum(Map(MapKind::kCeil, {bin}), 0));
    const Tensor at = start + as_float(Iota(builder, bins, 1 + i, kRank)) * bin +
                      (as_float(Iota(builder, samples, 3 + 2 * i, kRank)) + 0.5) * bin /
                          as_float(Scalar(builder, samples));
    const Tensor size = as_float(Scalar(builder, images.dim(1 + i)));
    const Taps taps = TapsAround(Clamp(at, 0, size - 1), 4 + 2 * i);
    positions.push_back(taps.Clamped(images.dim(1 + i)));
    weights.push_back(Where(Le(-1, at) & Le(at, size), taps.weights, 0));
    count = count * samples;
  }
  const Tensor terms = Pixels(images, AppendAxes(numbers, kRank - 1), positions[0], positions[1]) *
                       (weights[0] * weights[1]);
  if (node.String("mode") == "max")
    return Where(Eq(Scalar(builder, count), 0), 0,
                 ReduceAway(ReduceKind::kMax, terms, {3, 4, 5, 6}));
  return ReduceAway(ReduceKind::kSum, terms, {3, 4, 5, 6}) /
         as_float(Scalar(builder, shape::Max(count, 1)));
}

absl::Status ValidateRegions(const Node& node, int64_t columns) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 4, 4));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(1, {Expr(), node.builder().Int(columns)}));
  return node.ExpectDims(2, node.input(1).dim(0));
}

Result ImportRoiAlign(const Node& node) {
  PLIANT_RETURN_IF_ERROR(ValidateRegions(node, 4));
  PLIANT_RETURN_IF_ERROR(node.Choice("mode", {"avg", "max"}).status());
  PLIANT_ASSIGN_OR_RETURN(const std::string mode, node.Choice("coordinate_transformation_mode",
                                                              {"half_pixel", "output_half_pixel"}));
  if (node.Int("output_height", 1) < 1 || node.Int("output_width", 1) < 1)
    return node.Error("needs an output of at least 1 by 1");
  const Tensor images = ChannelsLast(Widen(node.input(0)));
  const Tensor boxes = Widen(Refresh(node.input(1)));
  const Tensor numbers = Refresh(node.input(2));
  const bool half_pixel = node.opset() >= 16 && mode == "half_pixel";
  const auto finish = [&](Tensor y) { return ChannelsFirst(Cast(y, node.input(0).dtype())); };
  if (node.Int("sampling_ratio") > 0)
    return finish(AlignRegions(node, images, boxes, numbers, half_pixel));
  // Each region has its own number of samples.
  const auto one = [&](Expr region, const Tensors&) -> absl::StatusOr<Turn> {
    const auto own = [&](Tensor all) { return Slice(all, 0, region, 1); };
    return Turn{.stacked = {DropAxes(
                    AlignRegions(node, images, own(boxes), own(numbers), half_pixel), {0})}};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, boxes.dim(0), {}, one));
  return finish(all.stacked[0]);
}

// A region is the number of its image, and then the corners of a box that includes both.
Result ImportMaxRoiPool(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(ValidateRegions(node, 5));
  PLIANT_ASSIGN_OR_RETURN(const auto bins, SpatialInts(node, "pooled_shape", 2, 1));
  const Tensor images = ChannelsLast(Widen(node.input(0)));
  const Tensor regions = Widen(Refresh(node.input(1)));
  // The terms are [rows, columns, a bin's rows, its columns, C].
  const auto one = [&](Expr number, const Tensors&) -> absl::StatusOr<Turn> {
    const Tensor region = Pick(regions, 0, number);
    const Tensor scaled = region * node.Float("spatial_scale", 1);
    const Tensor corners = Where(Lt(scaled, 0), -Floor(0.5 - scaled), Floor(scaled + 0.5));
    Tensors positions;
    Tensors filled;
    for (int64_t i : {0, 1}) {
      const Tensor start = Pick(corners, 0, 2 - i);
      const Tensor bin = Maximum(Pick(corners, 0, 4 - i) - start + 1, 1) / bins[i];
      const Tensor index = Cast(Iota(builder, bins[i], i, 5), bin.dtype());
      const auto edge = [&](Tensor offset) {
        return Clamp(Cast(start + offset, DType::kI64), 0, Scalar(builder, images.dim(1 + i)));
      };
      const Tensor first = edge(Floor(index * bin));
      const Tensor end = edge(Map(MapKind::kCeil, {(index + 1) * bin}));
      const Tensor at =
          first + Iota(builder, SizeFrom(Reduce(ReduceKind::kMax, end - first, {i})), 2 + i, 5);
      // Reading a bin's last element again changes no maximum.
      positions.push_back(Maximum(Minimum(at, end - 1), 0));
      filled.push_back(Lt(first, end));
    }
    const Tensor greatest = Reduce(
        ReduceKind::kMax,
        Pixels(images, Cast(Pick(region, 0, 0), DType::kI64), positions[0], positions[1]), {2, 3});
    return Turn{.stacked = {DropAxes(Where(filled[0] & filled[1], greatest, 0), {2, 3})}};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, regions.dim(0), {}, one));
  return ChannelsFirst(Cast(all.stacked[0], node.input(0).dtype()));
}

// TensorFlow's op, whose boxes are fractions of the image.
Result ImportCropAndResize(const Node& node) {
  // The terms are [R, rows, columns, taps for each axis, C].
  constexpr int64_t kRank = 6;
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(ValidateRegions(node, 4));
  PLIANT_ASSIGN_OR_RETURN(const std::string mode, node.Choice("mode", {"bilinear", "nearest"}));
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes, node.List(3, 2));
  const Tensor images = ChannelsLast(Widen(node.input(0)));
  const Tensor boxes = AppendAxes(Widen(Refresh(node.input(1))), kRank - 1);
  const auto as_float = [&](Expr size) { return Scalar(builder, size, boxes.dtype()); };
  std::vector<Taps> taps;
  Tensors inside;
  for (int64_t i : {0, 1}) {
    builder.Require(shape::Less(0, sizes[i]), "cannot resize to the size {0}", sizes[i]);
    const Tensor last = as_float(images.dim(1 + i) - 1);
    const Tensor start = Pick(boxes, 1, i);
    const Tensor end = Pick(boxes, 1, i + 2);
    const Tensor spaced =
        start * last + Cast(Iota(builder, sizes[i], 1 + i, kRank), boxes.dtype()) *
                           ((end - start) * last / as_float(sizes[i] - 1));
    const Tensor at = Where(Eq(as_float(sizes[i]), 1), (start + end) * 0.5 * last, spaced);
    taps.push_back(mode == "nearest" ? Taps{Floor(at + 0.5), as_float(builder.Int(1))}
                                     : TapsAround(at, 3 + i));
    inside.push_back(Le(0, at) & Le(at, last));
  }
  const Tensor values = Pixels(images, AppendAxes(Refresh(node.input(2)), kRank - 1),
                               taps[0].Clamped(images.dim(1)), taps[1].Clamped(images.dim(2)));
  const Tensor sums =
      Reduce(ReduceKind::kSum, values * (taps[0].weights * taps[1].weights), {3, 4});
  return ChannelsFirst(
      Cast(DropAxes(Where(inside[0] & inside[1], sums, node.Float("extrapolation_value")), {3, 4}),
           node.input(0).dtype()));
}

}  // namespace

constexpr Rules kDetectionRules = {
    {"MaxRoiPool", 1, "FF", "pooled_shape:I! spatial_scale:f", ImportMaxRoiPool},
    {"NonMaxSuppression", 10, "SS?iSS", "center_point_box:b", ImportNonMaxSuppression},
    {"RoiAlign", 10, "FFi",
     "coordinate_transformation_mode:s@16 mode:s output_height:i output_width:i sampling_ratio:i "
     "spatial_scale:f",
     ImportRoiAlign},
    {"com.microsoft.CropAndResize", 1, "FFii", "extrapolation_value:f mode:s", ImportCropAndResize},
};

}  // namespace pliant::onnx
