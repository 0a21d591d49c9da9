// Attention and RotaryEmbedding.

#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/layers/attention.h"

namespace pliant::onnx {
namespace {

enum AttentionInput { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

// Gives [batch, heads, sequence, size], from that or from [batch, sequence, heads * size].
absl::StatusOr<Tensor> HeadsOf(const Node& node, size_t input, const char* attribute) {
  const Tensor x = node.input(input);
  if (x.rank() == 4) return x;
  if (node.Int(attribute) <= 0) {
    return node.Error("needs a positive '", attribute, "' for an input of rank 3");
  }
  return SplitHeads(x, node.builder().Int(node.Int(attribute)));
}

absl::Status ValidateAttention(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kQuery, 3, 4));
  const int64_t rank = node.input(kQuery).rank();
  for (size_t i : {kKey, kValue}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, rank, rank));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kMask, 1, 4));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kKeyCounts, 1, 1));
  if (node.input(kPastKey) || node.input(kPastValue)) {
    if (!node.input(kPastKey) || !node.input(kPastValue) || node.input(kKeyCounts)) {
      return node.Error("needs past_key and past_value together, and without nonpad_kv_seqlen");
    }
    for (size_t i : {kPastKey, kPastValue}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 4, 4));
  }
  if (node.Int("left_window_size") < -1 || node.Int("right_window_size") < -1) {
    return node.Error("has a window size below -1");
  }
  const int64_t mode = node.Int("qk_matmul_output_mode");
  if (mode < 0 || mode > 3) return node.Error("has the unknown qk_matmul_output_mode ", mode);
  return node.FloatDtype("softmax_precision").status();
}

void RequireMatchingSizes(const Node& node, Tensor q, Tensor k, Tensor v) {
  Builder& builder = node.builder();
  const auto same = [&](Expr a, Expr b, const char* what) {
    builder.RequireEqual(a, b, absl::StrCat("has {0} and {1} as ", what));
  };
  same(q.dim(0), k.dim(0), "the batch sizes of its queries and keys");
  same(k.dim(0), v.dim(0), "the batch sizes of its keys and values");
  same(k.dim(1), v.dim(1), "the numbers of heads of its keys and values");
  same(k.dim(2), v.dim(2), "the lengths of its keys and values");
  same(q.dim(3), k.dim(3), "the head sizes of its queries and keys");
  same(q.dim(1), node.Has("q_num_heads") ? builder.Int(node.Int("q_num_heads")) : q.dim(1),
       "its number of query heads and its q_num_heads");
  same(k.dim(1), node.Has("kv_num_heads") ? builder.Int(node.Int("kv_num_heads")) : k.dim(1),
       "its number of key heads and its kv_num_heads");
}

std::optional<float> ScaleOf(const Node& node) {
  return node.Has("scale") ? std::optional(node.Float("scale")) : std::nullopt;
}

// Which keys each query may see, going by their positions; or null for all.
Tensor VisibleKeys(const Node& node, Tensor scores) {
  Builder& builder = node.builder();
  const Tensor key = Iota(builder, scores.dim(3), 3, 4);
  Tensor query = Iota(builder, scores.dim(2), 2, 4);
  Tensor visible;
  const auto restrict = [&](Tensor allowed) { visible = visible ? visible & allowed : allowed; };
  if (node.input(kPastKey)) query = query + Scalar(builder, node.input(kPastKey).dim(2));
  if (node.input(kKeyCounts)) {
    const Tensor counts =
        AppendAxes(BroadcastInto(Cast(node.input(kKeyCounts), DType::kI64), scores.dim(0)), 3);
    query = query + (counts - Scalar(builder, scores.dim(2)));
    restrict(Lt(key, counts));
  }
  if (node.Flag("is_causal")) restrict(Le(key, query));
  if (const int64_t left = node.Int("left_window_size", -1); left >= 0) {
    restrict(Le(query - key, Scalar(builder, left)));
  }
  if (const int64_t right = node.Int("right_window_size", -1); right >= 0) {
    restrict(Le(key - query, Scalar(builder, right)));
  }
  return visible;
}

// What a mask adds to the scores.
Tensor Bias(const Node& node, Tensor mask, Tensor scores) {
  Builder& builder = node.builder();
  Tensor bias = mask.dtype() == DType::kBool
                    ? Where(mask, Scalar(builder, scores.dtype(), 0), -kInfinity)
                    : Cast(mask, scores.dtype());
  // From opset 24, a mask may stop short of the last keys, which hides them.
  if (node.opset() >= 24) {
    builder.Require(shape::LessEqual(mask.dim(-1), scores.dim(3)),
                    "has a mask for {0} keys, but only {1} keys", {mask.dim(-1), scores.dim(3)});
    bias = PadAxis(bias, -kInfinity, mask.rank() - 1, 0, scores.dim(3));
  }
  return BroadcastInto(bias, scores.dims());
}

// A softmax precision below f32 is a permission, which Pliant does not take up.
Tensor Probabilities(const Node& node, Tensor scores) {
  const bool precise = node.Int("softmax_precision") == static_cast<int>(DType::kF64);
  const Tensor x = precise ? Cast(scores, DType::kF64) : scores;
  const bool may_see_nothing =
      node.input(kMask) || node.input(kKeyCounts) || node.Int("left_window_size", -1) >= 0;
  return Cast(Softmax(x, may_see_nothing).weights, scores.dtype());
}

Result ImportAttention(const Node& node) {
  PLIANT_RETURN_IF_ERROR(ValidateAttention(node));
  PLIANT_ASSIGN_OR_RETURN(const Tensor q, HeadsOf(node, kQuery, "q_num_heads"));
  PLIANT_ASSIGN_OR_RETURN(Tensor k, HeadsOf(node, kKey, "kv_num_heads"));
  PLIANT_ASSIGN_OR_RETURN(Tensor v, HeadsOf(node, kValue, "kv_num_heads"));
  if (node.input(kPastKey)) {
    if (node.input(kPastValue).dtype() != v.dtype()) {
      return node.Error("needs one element type for its values and its past values");
    }
    k = Concat({node.input(kPastKey), k}, 2);
    v = Concat({node.input(kPastValue), v}, 2);
  }
  RequireMatchingSizes(node, q, k, v);

  const Tensor scaled = Scores(q, k, ScaleOf(node));
  const float cap = node.Float("softcap");
  const Tensor capped = cap > 0 ? Tanh(scaled / cap) * cap : scaled;
  Tensor biased = node.input(kMask) ? capped + Bias(node, node.input(kMask), capped) : capped;
  if (const Tensor visible = VisibleKeys(node, capped)) biased = Where(visible, biased, -kInfinity);
  const Tensor probabilities = Probabilities(node, biased);
  const Tensor y =
      Cast(WeightedValues(probabilities, Cast(v, probabilities.dtype()),
                          node.input(kKeyCounts) || node.Int("left_window_size", -1) >= 0),
           q.dtype());

  const Tensor stages[] = {scaled, capped, biased, probabilities};
  return Tensors{node.input(kQuery).rank() == 3 ? MergeHeads(y) : y, k, v,
                 Cast(stages[node.Int("qk_matmul_output_mode")], q.dtype())};
}

// Passes `x` through the graph in `attribute`, if there is one.
absl::StatusOr<Tensor> Modified(const Node& node, const char* attribute, Tensor x) {
  if (!node.Has(attribute)) return x;
  PLIANT_ASSIGN_OR_RETURN(const Values results,
                          node.importer().ImportSubgraph(node, attribute, {x}));
  const Tensor y = results.size() == 1 ? results[0].tensor : Tensor();
  if (!y || y.dtype() != x.dtype() || y.rank() != x.rank())
    return node.Error("needs its ", attribute, " to give ", TypeToString(x.type()));
  return BroadcastInto(y, x.dims());
}

Result ImportFlexAttention(const Node& node) {
  for (size_t i : {kQuery, kKey, kValue}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 4, 4));
  const Tensor q = node.input(kQuery);
  PLIANT_ASSIGN_OR_RETURN(
      const DType dtype,
      node.FloatDtype("softmax_precision", q.dtype() == DType::kF64 ? q.dtype() : DType::kF32));
  const Tensor products = Scores(q, node.input(kKey), ScaleOf(node));
  PLIANT_ASSIGN_OR_RETURN(Tensor scores, Modified(node, "score_mod", Cast(products, dtype)));
  PLIANT_ASSIGN_OR_RETURN(const Tensor weights,
                          Modified(node, "prob_mod", Cast(Softmax(Widen(scores)).weights, dtype)));
  return Cast(WeightedValues(weights, Cast(node.input(kValue), dtype)), q.dtype());
}

// The cosines or sines for `x`, as [batch, sequence, half].
absl::StatusOr<Tensor> Angles(const Node& node, size_t input, Tensor x, Expr half) {
  Tensor table = node.input(input);
  const int64_t rank = node.input(3) ? 2 : 3;
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, rank, rank));
  node.builder().RequireEqual(table.dim(-1), half,
                              "has {0} angles for each position, but rotates {1} pairs");
  if (node.input(3)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(3, 2, 2));
    table = Take(table, node.input(3), 0, Negative::kRefused);
  }
  return BroadcastInto(table, {x.dim(0), x.dim(2), half});
}

Result ImportRotaryEmbedding(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 4));
  PLIANT_ASSIGN_OR_RETURN(const Tensor x, HeadsOf(node, 0, "num_heads"));
  const int64_t given = node.Int("rotary_embedding_dim");
  if (given < 0) return node.Error("has the negative rotary_embedding_dim ", given);
  const Expr rotated = given == 0 ? x.dim(3) : builder.Int(given);
  builder.Require(
      shape::And(shape::LessEqual(rotated, x.dim(3)), shape::Equal(shape::Mod(rotated, 2), 0)),
      "rotates {0} of the {1} elements of a head; that must be an even number, and no more",
      {rotated, x.dim(3)});
  const Expr half = shape::FloorDiv(rotated, 2);
  PLIANT_ASSIGN_OR_RETURN(const Tensor cosines, Angles(node, 1, x, half));
  PLIANT_ASSIGN_OR_RETURN(const Tensor sines, Angles(node, 2, x, half));

  const Tensor y = Rotate(x, cosines, sines, node.Flag("interleaved"));
  return Reshape(node.input(0).rank() == 3 ? MergeHeads(y) : y, node.input(0).dims());
}

constexpr char kAttention[] =
    "is_causal:b kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f softcap:f "
    "softmax_precision:i left_window_size:i@25 right_window_size:i@25";

}  // namespace

constexpr Rules kAttentionRules = {
    {"Attention", 23, "FFf?aFf", kAttention, ImportAttention, 4},
    {"Attention", 24, "FFf?aFfi", kAttention, ImportAttention, 4},
    {"RotaryEmbedding", 23, "FFF?i", "interleaved:b num_heads:i rotary_embedding_dim:i",
     ImportRotaryEmbedding},
    {"ai.onnx.preview.FlexAttention", 1, "FFF",
     "prob_mod:g scale:f score_mod:g softmax_precision:i", ImportFlexAttention},
};

}  // namespace pliant::onnx
