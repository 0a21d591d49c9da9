// The steps that the attention operators share.
//
// Queries, keys and values are [batch, heads, sequence, size].
#ifndef PLIANT_COMPILER_ONNX_OPS_LAYERS_ATTENTION_H_
#define PLIANT_COMPILER_ONNX_OPS_LAYERS_ATTENTION_H_

#include <optional>

#include "compiler/onnx/emit/primitives.h"

namespace pliant::onnx {

// From [batch, sequence, heads * size], and back.
Tensor SplitHeads(Tensor x, Expr heads);
Tensor MergeHeads(Tensor x);

// Turns pairs of the first elements of each head. `cosines` and `sines` broadcast to
// [batch, sequence, pairs]. A pair is two neighbours if `interleaved`, and else lies `pairs` apart.
Tensor Rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved);

// Each head of `keys` serves a run of those of `queries`. The default scale is 1 / sqrt(size).
Tensor Scores(Tensor queries, Tensor keys, std::optional<float> scale);

struct Distribution {
  Tensor weights;
  Tensor maximum;
  Tensor sum;  // Of exp(score - maximum)
};
// Over the keys. With `may_see_nothing`, a query whose scores are all -inf has weights of 0.
Distribution Softmax(Tensor scores, bool may_see_nothing = false);

// With `skips_hidden`, a value whose weight is 0 need not be read.
Tensor WeightedValues(Tensor weights, Tensor values, bool skips_hidden = false);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_OPS_LAYERS_ATTENTION_H_
