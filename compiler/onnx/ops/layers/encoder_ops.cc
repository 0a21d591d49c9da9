// The com.microsoft ops into which ONNX Runtime's optimiser fuses the layers of an encoder. Where
// their description leaves a choice, they do as its CPU kernels do.
#include <array>
#include <limits>

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/layers/attention.h"
#include "compiler/onnx/ops/quantized/quantization.h"

namespace pliant::onnx {
namespace {

Tensor PlusOptional(Tensor x, Tensor addend) {
  return addend ? x + BroadcastInto(Cast(addend, x.dtype()), x.dims()) : x;
}

// Along the last axis. Gives the result, the mean and the inverse deviation. `beta` may be null.
Tensors Normalize(const Node& node, Tensor x, bool centers, Tensor gamma, Tensor beta) {
  const Axes axes = {x.rank() - 1};
  const Tensor mean = Mean(x, axes);
  if (centers) x = x - mean;
  const Tensor deviation = Sqrt(Mean(x * x, axes) + node.Float("epsilon", 1e-12F));
  return {Cast(PlusOptional(x / deviation * Widen(gamma), beta), gamma.dtype()),
          Cast(centers ? mean : Zeros(node.builder(), x.dtype(), mean.dims()), DType::kF32),
          Cast(1 / deviation, DType::kF32)};
}

// The simplified form neither subtracts the mean nor takes a beta.
template <bool kCenters>
Result ImportSkipLayerNormalization(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2, 3));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 2, x.rank()));
  for (size_t i : {2, 3, 4}) PLIANT_RETURN_IF_ERROR(node.ExpectDims(i, x.dim(-1)));
  const Tensor sum =
      PlusOptional(PlusOptional(Widen(x), node.input(kCenters ? 4 : 3)), node.input(1));
  Tensors results =
      Normalize(node, sum, kCenters, node.input(2), kCenters ? node.input(3) : Tensor());
  results.push_back(Cast(sum, x.dtype()));
  return results;
}

// The inputs that the float and the quantised embeddings share.
enum EmbeddingInput : size_t {
  kIds,
  kSegmentIds,
  kWords,
  kPositions,
  kSegments,
  kGamma,
  kBeta,
  kTokenMask
};

absl::Status ValidateEmbedding(const Node& node) {
  const auto in = [&](size_t i) { return node.input(i); };
  if (!in(kWords) || !in(kPositions) || !in(kGamma) || !in(kBeta) ||
      !in(kSegmentIds) != !in(kSegments)) {
    return node.Error(
        "needs word and position embeddings, gamma and beta; and segment ids and "
        "embeddings together or not at all");
  }
  for (size_t i : {kIds, kWords}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 2, 2));
  const Expr hidden = in(kWords).dim(1);
  for (size_t i : {kSegmentIds, kTokenMask}) {
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(i, in(kIds).dims()));
  }
  for (size_t i : {kPositions, kSegments}) {
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(i, {Expr(), hidden}));
  }
  for (size_t i : {kGamma, kBeta}) PLIANT_RETURN_IF_ERROR(node.ExpectDims(i, hidden));
  return absl::OkStatus();
}

// `decode` turns elements of an input into floats. `position_ids` may be null.
Tensors Embed(const Node& node, Tensor position_ids,
              llvm::function_ref<Tensor(size_t, Tensor)> decode) {
  Builder& builder = node.builder();
  const auto in = [&](size_t i) { return node.input(i); };
  const auto rows = [&](size_t table, Tensor ids) {
    return decode(table, Take(in(table), ids, 0, Negative::kRefused));
  };
  Tensor sum = Widen(rows(kWords, in(kIds)));
  if (position_ids) {
    sum = PlusOptional(sum, rows(kPositions, position_ids));
  } else {
    const Expr length = in(kIds).dim(1);
    builder.Require(shape::LessEqual(length, in(kPositions).dim(0)),
                    "has {0} tokens, but a position table of {1} rows",
                    {length, in(kPositions).dim(0)});
    sum = PlusOptional(sum, decode(kPositions, Slice(in(kPositions), 0, 0, length)));
  }
  if (in(kSegments)) sum = PlusOptional(sum, rows(kSegments, in(kSegmentIds)));
  const Tensor mask = in(kTokenMask);
  const Tensor counts = mask ? ReduceAway(ReduceKind::kSum, Cast(Eq(mask, 1), DType::kI32), {1})
                             : Zeros(builder, DType::kI32, in(kIds).dim(0));
  const Tensor gamma = decode(kGamma, in(kGamma));
  return {Normalize(node, sum, /*centers=*/true, gamma, decode(kBeta, in(kBeta)))[0], counts,
          Cast(sum, gamma.dtype())};
}

Result ImportEmbedLayerNormalization(const Node& node) {
  constexpr size_t kPositionIds = 8;
  PLIANT_RETURN_IF_ERROR(ValidateEmbedding(node));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kPositionIds, {Expr(), node.input(kIds).dim(1)}));
  return Embed(node, node.input(kPositionIds), [](size_t /*input*/, Tensor x) { return x; });
}

Result ImportQEmbedLayerNormalization(const Node& node) {
  // How far each table's scale and zero point come after it.
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  PLIANT_RETURN_IF_ERROR(ValidateEmbedding(node));
  std::array<Encoding, kBeta + 1> encodings;
  for (size_t table = kWords; table <= kBeta; ++table) {
    if (!node.input(table)) continue;
    for (size_t i : {table + kToScale, table + kToZeroPoint}) {
      if (!node.input(i)) return node.Error("lacks its input ", i, ", a scale or a zero point");
    }
    PLIANT_RETURN_IF_ERROR(
        ExpectOneType(node, node.input(table), node.input(table + kToZeroPoint)));
    PLIANT_ASSIGN_OR_RETURN(encodings[table],
                            PerTensor(node, table + kToScale, table + kToZeroPoint));
  }
  return Embed(node, Tensor(), [&](size_t table, Tensor x) {
    return Cast(Dequantize(x, encodings[table]), node.input(table + kToScale).dtype());
  });
}

// Queries, keys and values, each [batch, heads, sequence, size].
struct Heads {
  Tensor q;
  Tensor k;
  Tensor v;
  Expr past_length;
};

absl::Status ValidateAttention(const Node& node) {
  if (node.Int("num_heads") <= 0) return node.Error("needs a positive 'num_heads'");
  for (const char* option : {"do_rotary", "past_present_share_buffer"}) {
    if (node.Flag(option)) return node.Error("sets '", option, "', which Pliant does not support");
  }
  return node.ExpectRank(0, 3, 3);
}

Tensor HeadsOf(const Node& node, Tensor x) {
  return SplitHeads(x, node.builder().Int(node.Int("num_heads")));
}

// A mask of rank 1 has the end of each sequence's keys, and then perhaps the start of each.
Tensor KeysWithinBounds(Tensor mask, Expr batch, Expr keys) {
  Builder& builder = mask.builder();
  const Expr size = mask.dim(0);
  builder.Require(shape::Or(shape::Equal(size, batch), shape::Equal(size, 2 * batch)),
                  "has a mask of {0} positions, but needs one or two for each of {1} sequences",
                  {size, batch});
  const Tensor key = Iota(builder, keys, 3, 4);
  mask = Cast(mask, DType::kI64);
  if (builder.facts().ProvesEqual(size, batch)) return Lt(key, AppendAxes(mask, 3));
  mask = Pad(mask, 0, builder.Int(0), 2 * batch);
  const Tensor before_end = Lt(key, AppendAxes(Slice(mask, 0, 0, batch), 3));
  return before_end & Le(AppendAxes(Slice(mask, 0, batch, batch), 3), key);
}

// Which of `scores` the mask lets through, or null for all.
absl::StatusOr<Tensor> Unmasked(const Node& node, size_t input, Tensor scores) {
  const Tensor mask = node.input(input);
  // One number for all the keys of a query hides none of them.
  if (!mask || (mask.rank() == 2 && mask.dim(1).Is(1))) return Tensor();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 1, 3));
  if (mask.rank() == 1) return KeysWithinBounds(mask, scores.dim(0), scores.dim(3));
  const Expr one = node.builder().Int(1);
  Dims dims = {scores.dim(0), scores.dim(2), scores.dim(3)};
  if (mask.rank() == 2) dims.erase(dims.begin() + 1);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(input, dims));
  dims.insert(dims.begin() + 1, 4 - mask.rank(), one);
  return Lt(0, Reshape(mask, dims));
}

// Gives [batch, sequence, heads * size]. `bias` may be null.
absl::StatusOr<Tensor> Attend(const Node& node, const Heads& heads, size_t mask_input,
                              Tensor bias) {
  Builder& builder = node.builder();
  const float scale = node.Float("scale");
  Tensor scores = Scores(heads.q, heads.k, scale != 0 ? std::optional(scale) : std::nullopt);
  const DType dtype = scores.dtype();
  PLIANT_ASSIGN_OR_RETURN(const Tensor unmasked, Unmasked(node, mask_input, scores));
  const Tensor zero = Scalar(builder, dtype, 0);
  Tensor penalty;
  if (unmasked) penalty = Where(unmasked, zero, node.Float("mask_filter_value", -10000));
  if (node.Flag("unidirectional")) {
    // With more keys, ONNX Runtime's kernel lets the last query see ahead, against its description.
    const Expr positions = heads.past_length + scores.dim(2);
    builder.Require(
        shape::Or(shape::LessEqual(scores.dim(3), positions), shape::LessEqual(scores.dim(2), 1)),
        "is unidirectional with {0} keys for {1} positions, which Pliant does not support",
        {scores.dim(3), positions});
    const Tensor query = Iota(builder, scores.dim(2), 2, 4) + Scalar(builder, heads.past_length);
    // A lone query sees every key.
    const Tensor visible =
        Le(Iota(builder, scores.dim(3), 3, 4), query) | Eq(Scalar(builder, scores.dim(2)), 1);
    penalty = Where(visible, penalty ? penalty : zero, std::numeric_limits<float>::lowest());
  }
  scores = PlusOptional(PlusOptional(scores, bias), penalty);
  return MergeHeads(WeightedValues(Softmax(scores).weights, Cast(heads.v, dtype)));
}

// The columns that queries, keys and values take of one joint projection.
absl::StatusOr<Dims> SectionWidths(const Node& node, Expr total) {
  Builder& builder = node.builder();
  Dims widths(3, shape::FloorDiv(total, 3));
  if (const std::vector<int64_t> given = node.Ints("qkv_hidden_sizes"); !given.empty()) {
    if (given.size() != 3 || given[0] != given[1] || given[0] <= 0 || given[2] <= 0) {
      return node.Error("needs three positive qkv_hidden_sizes, of which the first two are equal");
    }
    for (auto [width, size] : llvm::zip_equal(widths, given)) width = builder.Int(size);
  }
  builder.Require(shape::Equal(widths[0] + widths[1] + widths[2], total),
                  "cannot divide {0} columns of weights among queries, keys and values", total);
  PLIANT_RETURN_IF_ERROR(builder.status());
  return widths;
}

// What Attention and QAttention share. Both have their weights as input 1 and their bias as
// input 2.
struct SelfAttention {
  Tensor x;
  Tensor weights;
  Tensor scales;  // For each column of a product of integers; otherwise null
  size_t mask_input;
  size_t past_input;
  Tensor score_bias;
  DType dtype;
};

Result ImportSelfAttention(const Node& node, const SelfAttention& op) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(2, op.weights.dim(1)));
  PLIANT_ASSIGN_OR_RETURN(const Dims widths, SectionWidths(node, op.weights.dim(1)));
  std::array<Tensor, 3> parts;
  Expr start = builder.Int(0);
  for (size_t i = 0; i < parts.size(); start = start + widths[i++]) {
    const auto section = [&](Tensor t) { return Slice(t, t.rank() - 1, start, widths[i]); };
    Tensor y = Matmul(op.x, section(op.weights));
    if (op.scales) y = Cast(y, op.scales.dtype()) * section(op.scales);
    parts[i] = HeadsOf(node, node.input(2) ? PlusOptional(y, section(node.input(2))) : y);
  }
  Heads heads = {parts[0], parts[1], parts[2], builder.Int(0)};
  Tensor present;
  if (node.input(op.past_input) || node.output_count() > 1)
    present = Stack({Cast(heads.k, op.dtype), Cast(heads.v, op.dtype)}, 0);
  if (const Tensor past = node.input(op.past_input)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(
        op.past_input, {builder.Int(2), heads.k.dim(0), heads.k.dim(1), Expr(), heads.k.dim(3)}));
    present = Concat({past, present}, 3);
    heads = {heads.q, Pick(present, 0, 0), Pick(present, 0, 1), past.dim(3)};
  }
  PLIANT_ASSIGN_OR_RETURN(const Tensor y, Attend(node, heads, op.mask_input, op.score_bias));
  return Tensors{Cast(y, op.dtype), present};
}

Result ImportAttention(const Node& node) {
  PLIANT_RETURN_IF_ERROR(ValidateAttention(node));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 2, 2));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(5, 4, 4));
  if (node.input(6)) return node.Error("has a past_sequence_length, which Pliant does not support");
  return ImportSelfAttention(node, {.x = node.input(0),
                                    .weights = node.input(1),
                                    .mask_input = 3,
                                    .past_input = 4,
                                    .score_bias = node.input(5),
                                    .dtype = node.input(0).dtype()});
}

Result ImportQAttention(const Node& node) {
  PLIANT_RETURN_IF_ERROR(ValidateAttention(node));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 2, 2));
  const Expr columns = node.input(1).dim(1);
  PLIANT_ASSIGN_OR_RETURN(const Encoding of_x, PerTensor(node, 3, 6));
  PLIANT_ASSIGN_OR_RETURN(const Encoding of_weights, PerChannel(node, 4, 7, columns));
  PLIANT_ASSIGN_OR_RETURN(const Tensor x, Centered(node, node.input(0), of_x.zero_point));
  PLIANT_ASSIGN_OR_RETURN(const Tensor weights,
                          Centered(node, node.input(1), of_weights.zero_point));
  const Tensor scales = BroadcastTo(of_x.scale * of_weights.scale, columns);
  return ImportSelfAttention(node, {.x = x,
                                    .weights = weights,
                                    .scales = scales,
                                    .mask_input = 5,
                                    .past_input = 8,
                                    .dtype = node.input(3).dtype()});
}

Result ImportMultiHeadAttention(const Node& node) {
  enum : size_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue };
  Builder& builder = node.builder();
  const auto in = [&](size_t i) { return node.input(i); };
  if (!in(kKey) || !in(kValue)) {
    return node.Error("packs its keys with its queries or values, which Pliant does not support");
  }
  PLIANT_RETURN_IF_ERROR(ValidateAttention(node));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kKey, 3, 4));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kScoreBias, 4, 4));
  // Keys and values of rank 4 are a finished cache, with their bias in them.
  const bool cached = in(kKey).rank() == 4;
  if (!in(kPastKey) != !in(kPastValue) || (cached && in(kPastKey))) {
    return node.Error("needs past_key and past_value together, and only with keys of rank 3");
  }
  const Expr batch = in(kQuery).dim(0);
  const Expr hidden = in(kQuery).dim(2);
  const Expr count = builder.Int(node.Int("num_heads"));
  Dims dims = cached ? Dims{batch, count, in(kKey).dim(2), shape::FloorDiv(hidden, count)}
                     : Dims{batch, in(kKey).dim(1), hidden};
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kKey, dims));
  dims.back() = Expr();
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kValue, dims));
  PLIANT_RETURN_IF_ERROR(
      node.ExpectDims(kBias, 2 * hidden + in(kValue).dim(-1) * (cached ? count : builder.Int(1))));
  const auto split = [&](size_t i) {
    const Tensor x = Widen(in(i));
    if (x.rank() == 4) return x;
    const Expr start = hidden * static_cast<int64_t>(i);
    return HeadsOf(node, in(kBias) ? PlusOptional(x, Slice(in(kBias), 0, start, x.dim(2))) : x);
  };
  Heads heads = {split(kQuery), split(kKey), split(kValue), builder.Int(0)};
  if (in(kPastKey)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(kPastKey, 4, 4));
    heads.past_length = in(kPastKey).dim(2);
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(kPastValue, {batch, count, heads.past_length, Expr()}));
    heads.k = Concat({in(kPastKey), Cast(heads.k, in(kPastKey).dtype())}, 2);
    heads.v = Concat({in(kPastValue), Cast(heads.v, in(kPastValue).dtype())}, 2);
  }
  PLIANT_ASSIGN_OR_RETURN(const Tensor y, Attend(node, heads, kMask, in(kScoreBias)));
  const DType dtype = in(kQuery).dtype();
  return Tensors{Cast(y, dtype), Cast(heads.k, dtype), Cast(heads.v, dtype)};
}

}  // namespace

#define PLIANT_SHARED_ATTRIBUTES "mask_filter_value:f num_heads:i! scale:f unidirectional:b"
#define PLIANT_REFUSED_OPTIONS " do_rotary:b past_present_share_buffer:b"

constexpr Rules kEncoderRules = {
    {"com.microsoft.Attention", 1, "FF?FiFFi",
     PLIANT_SHARED_ATTRIBUTES PLIANT_REFUSED_OPTIONS " qkv_hidden_sizes:I rotary_embedding_dim:i",
     ImportAttention, 2},
    {"com.microsoft.EmbedLayerNormalization", 1, "i?iFFFFFii", "epsilon:f mask_index_type:b",
     ImportEmbedLayerNormalization, 3},
    {"com.microsoft.MultiHeadAttention", 1, "F?FFFiFFF", PLIANT_SHARED_ATTRIBUTES,
     ImportMultiHeadAttention, 3},
    {"com.microsoft.QAttention", 1, "eeSSS?ieeS", PLIANT_SHARED_ATTRIBUTES PLIANT_REFUSED_OPTIONS,
     ImportQAttention, 2},
    {"com.microsoft.QEmbedLayerNormalization", 1, "i?ieeeeeiSSSSSeeeee", "epsilon:f",
     ImportQEmbedLayerNormalization, 2},
    {"com.microsoft.SkipLayerNormalization", 1, "FFF?FF", "epsilon:f",
     ImportSkipLayerNormalization<true>, 4},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, "FFF?F", "epsilon:f",
     ImportSkipLayerNormalization<false>, 4},
};

#undef PLIANT_REFUSED_OPTIONS
#undef PLIANT_SHARED_ATTRIBUTES

}  // namespace pliant::onnx
