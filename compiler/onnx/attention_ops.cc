// Attention and RotaryEmbedding.
#include <cmath>
#include <limits>

#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/op_table.h"

namespace pliant::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

enum AttentionInput { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

Tensor SwapHeadsAndSequence(Tensor x) { return Transpose(x, {0, 2, 1, 3}); }

// Gives [batch, heads, sequence, size], from that or from [batch, sequence, heads * size].
absl::StatusOr<Tensor> SplitHeads(const Node& node, size_t input, const char* attribute) {
  Builder& builder = node.builder();
  const Tensor x = node.input(input);
  if (x.rank() == 4) return x;
  const Expr heads = builder.Int(node.Int(attribute));
  if (node.Int(attribute) <= 0) {
    return node.Error("needs a positive '", attribute, "' for an input of rank 3");
  }
  builder.Require(shape::Equal(shape::Mod(x.dim(2), heads), 0),
                  "cannot split the hidden size {0} evenly into {1} heads", {x.dim(2), heads});
  return SwapHeadsAndSequence(
      Reshape(x, {x.dim(0), x.dim(1), heads, shape::FloorDiv(x.dim(2), heads)}));
}

Tensor MergeHeads(Tensor x) {
  return Reshape(SwapHeadsAndSequence(x), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

absl::Status ValidateAttention(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kQuery, 3, 4));
  const int64_t rank = node.input(kQuery).rank();
  for (size_t i : {kKey, kValue}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, rank, rank));
  if (node.input(kMask)) PLIANT_RETURN_IF_ERROR(node.ExpectRank(kMask, 1, 4));
  if (node.input(kKeyCounts)) PLIANT_RETURN_IF_ERROR(node.ExpectRank(kKeyCounts, 1, 1));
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
  PLIANT_ASSIGN_OR_RETURN(const DType precision, node.Dtype("softmax_precision"));
  if (!ir::IsFloat(precision)) return node.Error("needs a float as its softmax_precision");
  return absl::OkStatus();
}

void RequireMatchingSizes(const Node& node, Tensor q, Tensor k, Tensor v) {
  Builder& builder = node.builder();
  const auto same = [&](Expr a, Expr b, const char* what) {
    builder.Require(shape::Equal(a, b), absl::StrCat("has {0} and {1} as ", what), {a, b});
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

// Lets each head of `x` serve a run of the `heads` query heads.
Tensor RepeatHeads(Tensor x, Expr heads) {
  Builder& builder = x.builder();
  if (builder.facts().ProvesEqual(x.dim(1), heads)) return x;
  const char* message = "cannot share {0} key heads evenly among {1} query heads";
  builder.Require(shape::Less(0, x.dim(1)), message, {x.dim(1), heads});
  builder.Require(shape::Equal(shape::Mod(heads, x.dim(1)), 0), message, {x.dim(1), heads});
  Dims dims = {x.dim(0), x.dim(1), builder.Int(1), x.dim(2), x.dim(3)};
  const Tensor grouped = Reshape(x, dims);
  dims[2] = shape::FloorDiv(heads, x.dim(1));
  return Reshape(BroadcastTo(grouped, dims), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

Tensor Scale(const Node& node, Tensor scores, Expr head_size) {
  if (node.Has("scale")) return scores * node.Float("scale");
  if (head_size.constant()) return scores * (1 / std::sqrt(*head_size.constant()));
  return scores / Sqrt(Cast(Scalar(node.builder(), head_size), scores.dtype()));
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
    restrict(Le(query - key, Scalar(builder, builder.Int(left))));
  }
  if (const int64_t right = node.Int("right_window_size", -1); right >= 0) {
    restrict(Le(key - query, Scalar(builder, builder.Int(right))));
  }
  return visible;
}

Tensor AsBias(Tensor mask, DType dtype) {
  if (mask.dtype() != DType::kBool) return Cast(mask, dtype);
  return Where(mask, Scalar(mask.builder(), dtype, 0), -kInfinity);
}

// What is added to the scores, or null.
Tensor Bias(const Node& node, Tensor scores) {
  Builder& builder = node.builder();
  Tensor bias;
  if (const Tensor mask = node.input(kMask)) {
    bias = AsBias(mask, scores.dtype());
    // From opset 24, a mask may stop short of the last keys, which hides them.
    if (node.opset() >= 24) {
      builder.Require(shape::LessEqual(mask.dim(-1), scores.dim(3)),
                      "has a mask for {0} keys, but only {1} keys", {mask.dim(-1), scores.dim(3)});
      Dims dims = mask.dims().vec();
      dims.back() = scores.dim(3);
      bias = Pad(bias, Scalar(builder, bias.dtype(), -kInfinity), Dims(dims.size(), builder.Int(0)),
                 dims);
    }
    bias = BroadcastInto(bias, scores.dims());
  }
  const Tensor visible = VisibleKeys(node, scores);
  if (!visible) return bias;
  return bias ? bias + AsBias(visible, scores.dtype()) : AsBias(visible, scores.dtype());
}

// A softmax precision below f32 is a permission, which Pliant does not take up.
Tensor Probabilities(const Node& node, Tensor scores) {
  const bool precise = node.Int("softmax_precision") == static_cast<int>(DType::kF64);
  const Tensor x = precise ? Cast(scores, DType::kF64) : scores;
  const Tensor max = Reduce(ReduceKind::kMax, x, {3});
  const Tensor weights = Exp(x - max);
  Tensor probabilities = weights / Reduce(ReduceKind::kSum, weights, {3});
  if (node.input(kMask) || node.input(kKeyCounts) || node.Int("left_window_size", -1) >= 0) {
    // A query that sees no key gives zeros.
    probabilities = Where(Eq(max, -kInfinity), 0, probabilities);
  }
  return Cast(probabilities, scores.dtype());
}

Result ImportAttention(const Node& node) {
  PLIANT_RETURN_IF_ERROR(ValidateAttention(node));
  PLIANT_ASSIGN_OR_RETURN(const Tensor q, SplitHeads(node, kQuery, "q_num_heads"));
  PLIANT_ASSIGN_OR_RETURN(Tensor k, SplitHeads(node, kKey, "kv_num_heads"));
  PLIANT_ASSIGN_OR_RETURN(Tensor v, SplitHeads(node, kValue, "kv_num_heads"));
  if (node.input(kPastKey)) {
    if (node.input(kPastValue).dtype() != v.dtype()) {
      return node.Error("needs one element type for its values and its past values");
    }
    k = Concat({node.input(kPastKey), k}, 2);
    v = Concat({node.input(kPastValue), v}, 2);
  }
  RequireMatchingSizes(node, q, k, v);

  const Tensor scaled = Scale(node, Matmul(q, SwapLastAxes(RepeatHeads(k, q.dim(1)))), q.dim(3));
  const float cap = node.Float("softcap");
  const Tensor capped = cap > 0 ? Tanh(scaled / cap) * cap : scaled;
  const Tensor bias = Bias(node, capped);
  const Tensor biased = bias ? capped + bias : capped;
  const Tensor probabilities = Probabilities(node, biased);
  const Tensor y =
      Cast(Matmul(probabilities, RepeatHeads(Cast(v, probabilities.dtype()), q.dim(1))), q.dtype());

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
      node.Dtype("softmax_precision", q.dtype() == DType::kF64 ? q.dtype() : DType::kF32));
  if (!ir::IsFloat(dtype)) return node.Error("needs a float as its softmax_precision");
  const Tensor products = Matmul(q, SwapLastAxes(RepeatHeads(node.input(kKey), q.dim(1))));
  PLIANT_ASSIGN_OR_RETURN(
      Tensor scores, Modified(node, "score_mod", Cast(Scale(node, products, q.dim(3)), dtype)));
  scores = Widen(scores);
  Tensor weights = Exp(scores - Reduce(ReduceKind::kMax, scores, {3}));
  PLIANT_ASSIGN_OR_RETURN(
      weights,
      Modified(node, "prob_mod", Cast(weights / Reduce(ReduceKind::kSum, weights, {3}), dtype)));
  return Cast(Matmul(weights, RepeatHeads(Cast(node.input(kValue), dtype), q.dim(1))), q.dtype());
}

// The cosines or sines for `x`, as [batch, 1, sequence, half].
absl::StatusOr<Tensor> Angles(const Node& node, size_t input, Tensor x, Expr half) {
  Tensor table = node.input(input);
  const int64_t rank = node.input(3) ? 2 : 3;
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, rank, rank));
  node.builder().Require(shape::Equal(table.dim(-1), half),
                         "has {0} angles for each position, but rotates {1} pairs",
                         {table.dim(-1), half});
  if (node.input(3)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(3, 2, 2));
    table = Take(table, node.input(3), 0, Negative::kRefused);
  }
  table = BroadcastInto(Widen(table), {x.dim(0), x.dim(2), half});
  return Reshape(table, {x.dim(0), node.builder().Int(1), x.dim(2), half});
}

Result ImportRotaryEmbedding(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 4));
  PLIANT_ASSIGN_OR_RETURN(const Tensor x, SplitHeads(node, 0, "num_heads"));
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

  const bool interleaved = node.Flag("interleaved");
  const Expr step = builder.Int(interleaved ? 2 : 1);
  const Tensor a = Widen(Slice(x, 3, builder.Int(0), half, step));
  const Tensor b = Widen(Slice(x, 3, interleaved ? builder.Int(1) : half, half, step));
  const Tensor real = a * cosines - b * sines;
  const Tensor imaginary = a * sines + b * cosines;
  const Tensor turned = interleaved
                            ? Reshape(Concat({AppendAxes(real, 1), AppendAxes(imaginary, 1)}, 4),
                                      {x.dim(0), x.dim(1), x.dim(2), rotated})
                            : Concat({real, imaginary}, 3);
  const Tensor y = Concat({Cast(turned, x.dtype()), Slice(x, 3, rotated, x.dim(3) - rotated)}, 3);
  const Tensor input = node.input(0);
  return Reshape(input.rank() == 3 ? SwapHeadsAndSequence(y) : y, input.dims());
}

#define PLIANT_ATTENTION_ATTRIBUTES                                                     \
  "is_causal:b kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f softcap:f " \
  "softmax_precision:i"

constexpr OpRule kRules[] = {
    {"Attention", 23, "FFf?aFf", PLIANT_ATTENTION_ATTRIBUTES, ImportAttention, 4},
    {"Attention", 24, "FFf?aFfi", PLIANT_ATTENTION_ATTRIBUTES, ImportAttention, 4},
    {"Attention", 25, "FFf?aFfi",
     PLIANT_ATTENTION_ATTRIBUTES " left_window_size:i right_window_size:i", ImportAttention, 4},
    {"RotaryEmbedding", 23, "FFF?i", "interleaved:b num_heads:i rotary_embedding_dim:i",
     ImportRotaryEmbedding},
    {"ai.onnx.preview.FlexAttention", 1, "FFF",
     "prob_mod:g scale:f score_mod:g softmax_precision:i", ImportFlexAttention},
};

#undef PLIANT_ATTENTION_ATTRIBUTES

}  // namespace

llvm::ArrayRef<OpRule> AttentionRules() { return kRules; }

}  // namespace pliant::onnx
