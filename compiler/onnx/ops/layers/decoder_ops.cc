// The com.microsoft ops of the decoders that onnxruntime-genai's builder writes. Where their
// description leaves a choice, they do as ONNX Runtime's CPU kernels do.

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/layers/attention.h"

namespace pliant::onnx {
namespace {

// The inputs are the tables of cosines and of sines, with a row for each position. `positions`
// broadcasts to [batch, sequence]. `pairs` may be null, for as many as the tables have.
absl::StatusOr<Tensor> RotateByTables(const Node& node, size_t tables, Tensor x, Tensor positions,
                                      Expr pairs, bool interleaved) {
  if (!node.input(tables) || !node.input(tables + 1))
    return node.Error("needs both cos_cache and sin_cache");
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(tables, 2, 2));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(tables + 1, node.input(tables).dims()));
  const Expr width = node.input(tables).dim(1);
  if (!pairs) pairs = width;
  node.builder().Require(
      shape::And(shape::LessEqual(pairs, width), shape::LessEqual(2 * pairs, x.dim(3))),
      "cannot rotate {0} pairs with {1} angles for each position, in heads of {2}",
      {pairs, width, x.dim(3)});
  PLIANT_RETURN_IF_ERROR(node.builder().status());
  const auto angles = [&](size_t table) {
    const Tensor rows = Take(node.input(table), positions, 0, Negative::kRefused);
    return Slice(rows, 2, 0, pairs);
  };
  return Rotate(x, angles(tables), angles(tables + 1), interleaved);
}

// [1, length]: the positions from the first element of `given` on.
Tensor CountedFrom(Tensor given, Expr length) {
  return Pick(Flatten(given), 0, 0) + Iota(given.builder(), length, 1, 2);
}

Result ImportRotaryEmbedding(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 4));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 0, 2));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(2, 2, 2));
  const int64_t heads = node.Int("num_heads");
  const int64_t rotated = node.Int("rotary_embedding_dim");
  if (heads < 0 || rotated < 0 || rotated % 2 != 0 || (rotated > 0 && heads == 0)) {
    return node.Error("needs an even rotary_embedding_dim, and with it a positive num_heads");
  }
  Tensor x = node.input(0);
  if (x.rank() == 3) {
    const Expr size = 2 * node.input(2).dim(1);
    builder.Require(shape::And(shape::Less(0, size), shape::LessEqual(size, x.dim(2))),
                    "has angles for heads of {0}, but a hidden size of {1}", {size, x.dim(2)});
    PLIANT_RETURN_IF_ERROR(builder.status());
    x = SplitHeads(x, rotated > 0 ? builder.Int(heads) : shape::FloorDiv(x.dim(2), size));
  }
  Tensor positions = Cast(node.input(1), DType::kI64);
  if (positions.rank() == 2) {
    positions = BroadcastInto(positions, {x.dim(0), x.dim(2)});
  } else {
    PLIANT_ASSIGN_OR_RETURN(const Tensor first, node.ScalarInput(1));
    positions = CountedFrom(Cast(first, DType::kI64), x.dim(2));
  }
  PLIANT_ASSIGN_OR_RETURN(
      const Tensor y,
      RotateByTables(node, 2, x, positions, rotated > 0 ? builder.Int(rotated / 2) : Expr(),
                     node.Flag("interleaved")));
  return Reshape(node.input(0).rank() == 3 ? MergeHeads(y) : y, node.input(0).dims());
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node)
      : node_(node),
        builder_(node.builder()),
        window_(node.Int("local_window_size", -1)),
        slides_(node.Flag("sliding_window_cache")) {}

  Result Import() {
    PLIANT_RETURN_IF_ERROR(Validate());
    PLIANT_RETURN_IF_ERROR(ReadHeads());
    PLIANT_RETURN_IF_ERROR(ReadLengths());
    PLIANT_RETURN_IF_ERROR(builder_.status());
    if (in(kQueryNorm)) {
      PLIANT_ASSIGN_OR_RETURN(q_, Normalized(q_, kQueryNorm, "q_norm_epsilon"));
      PLIANT_ASSIGN_OR_RETURN(k_, Normalized(k_, kKeyNorm, "k_norm_epsilon"));
    }
    if (node_.Flag("do_rotary")) PLIANT_RETURN_IF_ERROR(RotateHeads());
    const Tensor keys = Extended(kPastKey, k_);
    const Tensor values = Extended(kPastValue, v_);
    PLIANT_ASSIGN_OR_RETURN(const Tensor scores, MaskedScores(InUse(keys)));
    const Distribution softmax = Softmax(scores, window_ >= 0 || in(kBias));
    const Tensor share = ShareOfKeys(softmax);
    const auto shared = [&](Tensor x) { return Cast(share ? x * share : x, q_.dtype()); };
    const Tensor y = WeightedValues(softmax.weights, InUse(values), /*skips_hidden=*/window_ >= 0);
    // ONNX Runtime gives 0 as the score of a hidden key.
    const Tensor shown = node_.Int("qk_output") == 2
                             ? shared(softmax.weights)
                             : Cast(Where(Visible(), scores, 0), q_.dtype());
    return Tensors{MergeHeads(shared(y)), Present(keys), Present(values), shown};
  }

 private:
  enum Input : size_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastKeys,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryCounts
  };

  Tensor in(size_t input) const { return node_.input(input); }
  Tensor Number(Operand value) const { return Scalar(builder_, value); }
  Expr batch() const { return q_.dim(0); }
  Expr queries() const { return q_.dim(2); }

  absl::Status Validate() const {
    if (node_.Int("num_heads") <= 0 || node_.Int("kv_num_heads") <= 0) {
      return node_.Error("needs a positive num_heads and kv_num_heads");
    }
    if (!in(kLastKeys) || !in(kTotal))
      return node_.Error("needs seqlens_k and total_sequence_length");
    if (!in(kKey) != !in(kValue) || !in(kPastKey) != !in(kPastValue) ||
        !in(kQueryNorm) != !in(kKeyNorm)) {
      return node_.Error("needs its keys and values together, and so its pasts, and its norms");
    }
    if (in(kKeyScale) || in(kValueScale) ||
        (in(kPastKey) && in(kPastKey).dtype() != in(kQuery).dtype())) {
      return node_.Error("has a quantised cache, which Pliant does not support");
    }
    if (slides_ && (window_ <= 0 || !in(kPastKey))) {
      return node_.Error(
          "needs a past and a positive local_window_size for its sliding_window_cache");
    }
    if (node_.output_count() > 3 &&
        (slides_ || !llvm::is_contained({1, 2}, node_.Int("qk_output")))) {
      return node_.Error("gives its scores only with a qk_output of 1 or 2, and a whole cache");
    }
    return node_.ExpectRank(kQuery, 3, 3);
  }

  absl::Status ReadHeads() {
    const Expr heads = builder_.Int(node_.Int("num_heads"));
    const Expr shared = builder_.Int(node_.Int("kv_num_heads"));
    if (in(kKey)) {
      q_ = SplitHeads(in(kQuery), heads);
      PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kKey, {batch(), Expr(), shared * q_.dim(3)}));
      PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kValue, in(kKey).dims()));
      k_ = SplitHeads(Refresh(in(kKey)), shared);
      v_ = SplitHeads(Refresh(in(kValue)), shared);
      // With no keys of its own, a layer reads those that another has put in the cache.
      builder_.Expect(shape::Equal(k_.dim(2), queries()),
                      shape::Or(shape::Equal(k_.dim(2), queries()), shape::Equal(k_.dim(2), 0)),
                      "has {0} keys for {1} queries, but needs as many, or none",
                      {k_.dim(2), queries()});
    } else {
      const Tensor all = SplitHeads(in(kQuery), heads + 2 * shared);
      q_ = Slice(all, 1, 0, heads);
      k_ = Slice(all, 1, heads, shared);
      v_ = Slice(all, 1, heads + shared, shared);
    }
    PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kPastKey, {batch(), shared, Expr(), q_.dim(3)}));
    past_ = in(kPastKey) ? in(kPastKey).dim(2) : builder_.Int(0);
    PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kPastValue, {batch(), shared, past_, q_.dim(3)}));
    return node_.ExpectDims(kSinks, heads);
  }

  // A sliding cache drops its oldest rows several at a time, whenever it is full.
  Tensor Dropped(Tensor tokens) const {
    const Tensor step = Number(Capacity() - window_ + 1);
    return (Maximum(tokens - Number(Capacity()), 0) + step - 1) / step * step;
  }
  // An empty one stands for the least that will do.
  Expr Capacity() const { return shape::Max(past_, window_); }

  // Only a prompt may be padded on the right without saying so.
  Tensor IsPrompt() const { return Eq(Number(total_), Number(queries())); }

  absl::Status ReadLengths() {
    PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kQueryCounts, batch()));
    PLIANT_ASSIGN_OR_RETURN(const Dims total, node_.List(kTotal, 1));
    total_ = total[0];
    builder_.RequireEqual(Product(builder_, in(kLastKeys).dims()), batch(),
                          "has {0} lengths for {1} sequences");
    builder_.Require(shape::LessEqual(slides_ ? builder_.Int(0) : queries(), total_),
                     "has {0} new tokens, but a total length of {1}", {queries(), total_});
    if (slides_) {
      builder_.Require(shape::Or(shape::Equal(past_, 0), shape::LessEqual(window_, past_)),
                       "has a cache of {0} for a window of {1}", {past_, builder_.Int(window_)});
    } else {
      builder_.Require(shape::LessEqual(total_, past_ + k_.dim(2)),
                       "has a total length of {0}, but only {1} past tokens and {2} new ones",
                       {total_, past_, k_.dim(2)});
    }
    PLIANT_RETURN_IF_ERROR(builder_.status());
    ends_ = InBounds(Reshape(in(kLastKeys), batch()), total_, Negative::kRefused) + 1;
    Tensor before = Where(IsPrompt(), 0, ends_ - Number(queries()));
    if (in(kQueryCounts))
      before = ends_ - InBounds(in(kQueryCounts), queries() + 1, Negative::kRefused);
    dropped_ = slides_ ? Dropped(before) : Number(0);
    starts_ = InBounds(before - dropped_, past_ + 1, Negative::kRefused);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Normalized(Tensor x, Input weights, const char* epsilon) const {
    PLIANT_RETURN_IF_ERROR(node_.ExpectDims(weights, x.dim(3)));
    const Tensor wide = Widen(x);
    const Tensor size =
        Sqrt(Mean(wide * wide, {3}) + node_.Float(epsilon, node_.Float("qk_norm_epsilon", 1e-6F)));
    return Cast(wide / size * Widen(in(weights)), x.dtype());
  }

  // [batch, sequence]: the row of each query in the cache.
  Tensor QueryRows() const { return AppendAxes(starts_, 1) + Iota(builder_, queries(), 1, 2); }

  absl::Status RotateHeads() {
    Tensor positions = QueryRows() + AppendAxes(dropped_, 1);
    if (in(kPositions)) {
      // In a prompt, ONNX Runtime counts on from the first position of the first sequence.
      PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kPositions, {batch(), queries()}));
      const Tensor given = Cast(in(kPositions), DType::kI64);
      const Tensor first = WithSize(WithSize(given, 0, 1), 1, 1);
      positions =
          in(kQueryCounts) ? given : Where(IsPrompt(), CountedFrom(first, queries()), given);
    }
    if (in(kQueryCounts)) positions = Where(IsToken(), positions, 0);
    const bool interleaved = node_.Flag("rotary_interleaved");
    PLIANT_ASSIGN_OR_RETURN(q_, RotateByTables(node_, kCosines, q_, positions, {}, interleaved));
    PLIANT_ASSIGN_OR_RETURN(k_, RotateByTables(node_, kCosines, k_,
                                               WithSize(positions, 1, k_.dim(2)), {}, interleaved));
    return absl::OkStatus();
  }

  // [batch, sequence]
  Tensor IsToken() const { return Lt(QueryRows(), AppendAxes(ends_ - dropped_, 1)); }

  Expr RowsInUse() const { return slides_ ? Capacity() + queries() : total_; }
  Tensor InUse(Tensor cache) const { return Slice(cache, 2, 0, RowsInUse()); }

  Tensor Extended(Input past, Tensor fresh) const {
    fresh = Refresh(fresh);
    if (in(kQueryCounts))
      fresh = Where(AppendAxes(InsertAxis(WithSize(IsToken(), 1, fresh.dim(2)), 1), 1), fresh, 0);
    const Tensor old = in(past) ? in(past) : Slice(fresh, 2, 0, 0);
    const Tensor starts =
        builder_.facts().ProvesEqual(fresh.dim(2), queries())
            ? starts_
            : Where(Eq(Number(fresh.dim(2)), 0), Minimum(ends_ - dropped_, Number(past_)), starts_);
    return Append(old, starts, fresh, 2, RowsInUse(), shape::Max(past_, RowsInUse()));
  }

  Tensor Present(Tensor cache) const {
    if (!slides_) return cache;
    const Tensor first = AppendAxes(Dropped(ends_) - dropped_, 1);
    const Tensor rows = Minimum(first + Iota(builder_, Capacity(), 1, 2), Number(RowsInUse() - 1));
    return Gather(cache, {AppendAxes(InsertAxis(rows, 1), 1)}, {0, 1, -1, 3},
                  {cache.dim(0), cache.dim(1), Capacity(), cache.dim(3)});
  }

  // [batch, 1, sequence, keys]
  Tensor Visible() const {
    const auto by_query = [](Tensor rows) { return AppendAxes(InsertAxis(rows, 1), 1); };
    const Tensor key = Iota(builder_, RowsInUse(), 3, 4);
    Tensor last = AppendAxes(ends_ - dropped_ - 1, 1);
    if (node_.Flag("causal", true)) last = Minimum(last, QueryRows());
    const Tensor visible = Le(key, by_query(last));
    return window_ < 0 ? visible : visible & Lt(by_query(QueryRows() - Number(window_)), key);
  }

  absl::StatusOr<Tensor> MaskedScores(Tensor keys) const {
    const float scale = node_.Float("scale");
    Tensor scores = Scores(q_, keys, scale != 0 ? std::optional(scale) : std::nullopt);
    if (const float cap = node_.Float("softcap"); cap > 0) scores = Tanh(scores / cap) * cap;
    if (in(kBias)) {
      PLIANT_RETURN_IF_ERROR(node_.ExpectDims(kBias, {Expr(), Expr(), queries(), total_}));
      Tensor bias = BroadcastInto(Widen(in(kBias)), {batch(), q_.dim(1), queries(), total_});
      if (slides_) {
        const Tensor columns = AppendAxes(dropped_, 3) + Iota(builder_, RowsInUse(), 3, 4);
        bias =
            GatherAlong(bias, BroadcastTo(Minimum(columns, Number(total_ - 1)), scores.dims()), 3);
      }
      scores = scores + bias;
    }
    return Where(Visible(), scores, -kInfinity);
  }

  // A sink is the score of one more key, whose value is 0. Null if there is none.
  Tensor ShareOfKeys(const Distribution& softmax) const {
    if (!in(kSinks) && node_.Int("smooth_softmax") != 1) return {};
    const Tensor sink =
        in(kSinks) ? AppendAxes(Widen(in(kSinks)), 2) : Scalar(builder_, DType::kF32, 0);
    const Tensor share = 1 / (1 + Exp(sink - softmax.maximum) / softmax.sum);
    return Where(Eq(softmax.maximum, -kInfinity), 0, share);
  }

  const Node& node_;
  Builder& builder_;
  const int64_t window_;  // The keys that a query sees, its own included; or -1 for all
  const bool slides_;
  Tensor q_, k_, v_;
  Expr past_, total_;
  // Each is i64 [batch]: a sequence's tokens after this call, how many of them the past has
  // dropped, and the row of its first query.
  Tensor ends_, dropped_, starts_;
};

Result ImportGroupQueryAttention(const Node& node) { return GroupQueryAttention(node).Import(); }

}  // namespace

constexpr Rules kDecoderRules = {
    {"com.microsoft.GroupQueryAttention", 1, "S?SSNNiiSSiSSssSSi",
     "causal:b do_rotary:b k_norm_epsilon:f k_quant_type:s kv_cache_bit_width:i kv_num_heads:i! "
     "local_window_size:i num_heads:i! q_norm_epsilon:f qk_norm_epsilon:f qk_output:i "
     "rotary_interleaved:b scale:f sliding_window_cache:b smooth_softmax:i softcap:f "
     "v_quant_type:s",
     ImportGroupQueryAttention, 4},
    {"com.microsoft.RotaryEmbedding", 1, "FiFF",
     "interleaved:b is_packed_batching:b num_heads:i rotary_embedding_dim:i scale:f",
     ImportRotaryEmbedding},
};

}  // namespace pliant::onnx
