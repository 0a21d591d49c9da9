#include "compiler/onnx/ops/layers/attention.h"

#include <cmath>

namespace pliant::onnx {
namespace {

Tensor RepeatHeads(Tensor x, Expr heads) {
  Builder& builder = x.builder();
  if (builder.facts().ProvesEqual(x.dim(1), heads)) return x;
  const char* message = "cannot share {0} key heads evenly among {1} query heads";
  builder.Require(shape::Less(0, x.dim(1)), message, {x.dim(1), heads});
  builder.Require(shape::Equal(shape::Mod(heads, x.dim(1)), 0), message, {x.dim(1), heads});
  const Tensor grouped = InsertAxis(x, 2);
  const Dims dims = grouped.DimsWith(2, shape::FloorDiv(heads, x.dim(1)));
  return Reshape(BroadcastTo(grouped, dims), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

}  // namespace

Tensor SplitHeads(Tensor x, Expr heads) {
  const Expr size = DivideEvenly(x.builder(), x.dim(2), heads,
                                 "cannot split the hidden size {0} evenly into {1} heads");
  return Transpose(SplitAxis(x, 2, heads, size), {0, 2, 1, 3});
}

Tensor MergeHeads(Tensor x) { return JoinAxes(Transpose(x, {0, 2, 1, 3}), 2); }

// Each element is itself times the cosine, plus or minus its partner times the sine.
Tensor Rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved) {
  Builder& builder = x.builder();
  const Expr pairs = cosines.dim(2);
  const Expr two = builder.Int(2);
  const int64_t within = interleaved ? 4 : 3;
  const Tensor turned = Widen(SplitAxis(Slice(x, 3, 0, 2 * pairs), 3, interleaved ? pairs : two,
                                        interleaved ? two : pairs));
  const auto spread = [&](Tensor angles) {
    return InsertAxis(InsertAxis(Widen(angles), 1), within);
  };
  const Tensor cross = Reverse(turned, within) * spread(sines);
  const Tensor y =
      turned * spread(cosines) + Where(Eq(Iota(builder, two, within, 5), 0), -cross, cross);
  return Concat({Cast(JoinAxes(y, 3), x.dtype()), Slice(x, 3, 2 * pairs, x.dim(3) - 2 * pairs)}, 3);
}

Tensor Scores(Tensor queries, Tensor keys, std::optional<float> scale) {
  const Tensor products = Matmul(queries, SwapLastAxes(RepeatHeads(keys, queries.dim(1))));
  const Expr size = queries.dim(3);
  if (scale) return products * *scale;
  if (size.constant()) return products * (1 / std::sqrt(*size.constant()));
  return products / Sqrt(Scalar(queries.builder(), size, products.dtype()));
}

Distribution Softmax(Tensor scores, bool may_see_nothing) {
  const Tensor maximum = Reduce(ReduceKind::kMax, scores, {3});
  const Tensor powers = Exp(scores - maximum);
  const Tensor sum = Reduce(ReduceKind::kSum, powers, {3});
  Tensor weights = powers / sum;
  if (may_see_nothing) weights = Where(Eq(maximum, -kInfinity), 0, weights);
  return {weights, maximum, sum};
}

Tensor WeightedValues(Tensor weights, Tensor values, bool skips_hidden) {
  const Tensor sums = Matmul(weights, RepeatHeads(values, weights.dim(1)));
  if (auto matmul = sums.value().getDefiningOp<ir::MatmulOp>()) matmul.setSkipsZeros(skips_hidden);
  return sums;
}

}  // namespace pliant::onnx
