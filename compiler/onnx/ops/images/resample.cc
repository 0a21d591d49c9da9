#include "compiler/onnx/ops/images/resample.h"

namespace pliant::onnx {
namespace {

// The weight of each of `taps`, which lie at these signed distances.
Tensor Weigh(const Filter& filter, Tensor taps, Tensor distances, Tensor size) {
  const Tensor d = Abs(distances);
  const double a = filter.cubic_coefficient;
  const Tensor weights = filter.cubic ? Where(Le(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1,
                                              Where(Lt(d, 2), (((d - 5) * d + 8) * d - 4) * a, 0))
                                      : Maximum(1 - d, 0);
  return filter.excludes_outside ? Where(Le(0, taps) & Lt(taps, size), weights, 0) : weights;
}

Tensor NonZero(Tensor total) { return Where(Eq(total, 0), 1, total); }

}  // namespace

Tensor Taps::AreInside(Expr size) const {
  return Le(0, places) & Lt(places, Scalar(places.builder(), size, places.dtype()));
}

Tensor Taps::Clamped(Expr size) const {
  return Maximum(Minimum(Cast(places, DType::kI64), Scalar(places.builder(), size - 1)), 0);
}

Taps TapsAround(Tensor positions, int64_t axis, const Filter& filter) {
  Builder& builder = positions.builder();
  const Tensor offsets =
      Cast(Iota(builder, 2 * filter.support(), axis, positions.rank()), positions.dtype()) +
      (1 - filter.support());
  const Tensor places = Floor(positions) + offsets;
  return {places, Weigh(filter, places, places - positions, {})};
}

Tensor SampleNearest(Tensor x, int64_t axis, Tensor positions) {
  return Take(x, Taps{positions}.Clamped(x.dim(axis)), axis);
}

Tensor Interpolate(Tensor x, int64_t axis, Tensor positions, const Filter& filter) {
  const Tensor below = Floor(positions);
  const int64_t later_axes = x.rank() - 1 - axis;
  Tensor sum;
  Tensor total;
  for (int64_t offset = 1 - filter.support(); offset <= filter.support(); ++offset) {
    const Tensor taps = below + offset;
    const Tensor weights =
        Weigh(filter, taps, taps - positions, Scalar(x.builder(), x.dim(axis), x.dtype()));
    const Tensor term = SampleNearest(x, axis, taps) * AppendAxes(weights, later_axes);
    sum = sum ? sum + term : term;
    total = total ? total + weights : weights;
  }
  return filter.excludes_outside ? sum / AppendAxes(NonZero(total), later_axes) : sum;
}

Tensor InterpolateSmoothly(Tensor x, int64_t axis, Tensor positions, const Filter& filter,
                           Tensor scale) {
  Builder& builder = x.builder();
  const Tensor size = Scalar(x.builder(), x.dim(axis), x.dtype());
  // A smaller scale leaves no positions, and would only make the taps too many to count.
  scale = Minimum(Maximum(scale, 0.5 / (size + 1)), 1);
  const Tensor reach = Map(MapKind::kCeil, {filter.support() / scale});
  const Expr count = 2 * builder.BindElements(Cast(reach, DType::kI64).value())[0];
  builder.Require(shape::LessEqual(0, count), "would need a filter of {0} taps", count);
  positions = AppendAxes(positions, 1);
  const Tensor taps = Floor(positions) + (Cast(Iota(builder, count), x.dtype()) + (1 - reach));
  Tensor weights = Weigh(filter, taps, (taps - positions) * scale, size);
  weights = weights / NonZero(Reduce(ReduceKind::kSum, weights, {1}));
  const Tensor terms = SampleNearest(x, axis, taps) * AppendAxes(weights, x.rank() - 1 - axis);
  return ReduceAway(ReduceKind::kSum, terms, {axis + 1});
}

}  // namespace pliant::onnx
