// The layers of language models that keep a state of a fixed size, in place of a cache.
#include <algorithm>

#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/windows.h"

namespace pliant::onnx {
namespace {

Result ImportCausalConv(const Node& node) {
  enum : size_t { kWeights = 1, kBias, kPast };
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3, 3));
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const std::string activation,
                          node.Choice("activation", {"none", "silu", "swish"}));
  PLIANT_ASSIGN_OR_RETURN(const int64_t dilation, node.IntWithin("dilation", 1, 1));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kWeights, {x.dim(1), builder.Int(1), Expr()}));
  const Window window = {.taps = node.input(kWeights).dim(2),
                         .dilation = dilation,
                         .low = builder.Int(0),
                         .high = builder.Int(0),
                         .count = x.dim(2)};
  builder.Require(shape::Less(0, window.taps), "has a kernel of size {0}; it must be at least 1",
                  window.taps);
  const Dims kept = {x.dim(0), x.dim(1), window.span() - 1};
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBias, x.dim(1)));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kPast, kept));
  const Tensor history =
      Concat({node.input(kPast) ? node.input(kPast) : Zeros(builder, x.dtype(), kept), x}, 2);
  const Tensor weights = SwapLastAxes(DropAxes(Widen(Refresh(node.input(kWeights))), {1}));
  Tensor y =
      ReduceAway(ReduceKind::kSum, Slide(ChannelsLast(Widen(history)), {window}, 0) * weights, {2});
  if (node.input(kBias)) y = y + Widen(node.input(kBias));
  if (activation != "none") y = y / (1 + Exp(-y));
  return Tensors{ChannelsFirst(Cast(y, x.dtype())), Slice(history, 2, x.dim(2), kept[2])};
}

// From [batch, steps, heads * width] to f32 [batch, steps, wanted, width], with each head repeated.
Tensor Heads(Tensor x, int64_t heads, int64_t wanted) {
  Builder& builder = x.builder();
  const Expr width =
      DivideEvenly(builder, x.dim(2), heads, "cannot divide the size {0} into {1} heads");
  if (builder.contradiction()) return AppendAxes(x, 1);
  x = InsertAxis(SplitAxis(Cast(x, DType::kF32), 2, heads, width), 3);
  return JoinAxes(BroadcastTo(x, x.DimsWith(3, builder.Int(wanted / heads))), 2);
}

Result ImportLinearAttention(const Node& node) {
  enum : size_t { kQuery, kKey, kValue, kPast, kDecay, kBeta };
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kQuery, 3, 3));
  const Tensor query = node.input(kQuery);
  for (size_t i : {kKey, kValue, kDecay, kBeta})
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(i, {query.dim(0), query.dim(1), Expr()}));
  PLIANT_ASSIGN_OR_RETURN(const std::string rule,
                          node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"}));
  if (rule.starts_with("gated") == !node.input(kDecay) ||
      rule.ends_with("delta") == !node.input(kBeta)) {
    return node.Error("has update_rule = '", rule,
                      "', which does not fit its having or lacking a decay and a beta");
  }
  const int64_t query_heads = node.Int("q_num_heads");
  const int64_t key_heads = node.Int("kv_num_heads");
  const int64_t heads = node.Int("v_num_heads") != 0 ? node.Int("v_num_heads") : key_heads;
  const int64_t output_heads = std::max(heads, query_heads);
  if (std::min({query_heads, key_heads, heads}) < 1 || heads % key_heads != 0 ||
      output_heads % heads != 0 || output_heads % query_heads != 0) {
    return node.Error("has numbers of heads that do not divide each other");
  }
  const Tensor q = Heads(query, query_heads, output_heads);
  const Tensor k = Heads(node.input(kKey), key_heads, heads);
  const Tensor v = Heads(node.input(kValue), heads, heads);
  const Tensor decay = node.input(kDecay) ? Exp(Heads(node.input(kDecay), heads, heads)) : Tensor();
  const Tensor beta =
      node.input(kBeta) ? AppendAxes(Cast(node.input(kBeta), DType::kF32), 2) : Tensor();
  const Dims dims = {query.dim(0), builder.Int(heads), k.dim(3), v.dim(3)};
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kPast, dims));
  PLIANT_RETURN_IF_ERROR(builder.status());
  const Tensor past = node.input(kPast) ? node.input(kPast) : Zeros(builder, query.dtype(), dims);
  const auto body = [&](Expr step, const Tensors& carried) -> absl::StatusOr<Turn> {
    const auto now = [&](Tensor x) { return Pick(x, 1, step); };
    Tensor state = decay ? carried[0] * BroadcastInto(AppendAxes(now(decay), 1), dims) : carried[0];
    Tensor update = InsertAxis(now(v), 2);
    if (beta)
      update =
          BroadcastInto(now(beta), update.dims()) * (update - Matmul(InsertAxis(now(k), 2), state));
    state = state + AppendAxes(now(k), 1) * update;
    Turn turn = {{state}, {Matmul(SplitAxis(now(q), 1, dims[1], output_heads / heads), state)}};
    if (node.output_count() > 2) turn.stacked.push_back(Cast(state, past.dtype()));
    return turn;
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all,
                          Repeat(node, query.dim(1), {Cast(Refresh(past), DType::kF32)}, body));
  Tensor y = JoinAxes(JoinAxes(MoveAxis(all.stacked[0], 0, 1), 2), 2);
  y = node.Float("scale") != 0 ? y * node.Float("scale")
                               : y / Sqrt(Scalar(builder, k.dim(3), DType::kF32));
  Tensors results = {Cast(y, query.dtype()), Cast(all.carried[0], past.dtype())};
  if (node.output_count() > 2) results.push_back(MoveAxis(all.stacked[1], 0, 1));
  return results;
}

constexpr char kLinearAttention[] =
    "chunk_size:i kv_num_heads:i! q_num_heads:i! scale:f update_rule:s v_num_heads:i@29";

}  // namespace

constexpr Rules kStatefulRules = {
    {"CausalConvWithState", 27, "FF?FF", "activation:s dilation:i@29", ImportCausalConv, 2},
    {"LinearAttention", 27, "SSS?sSS", kLinearAttention, ImportLinearAttention, 2},
    {"LinearAttention", 29, "SSS?sSS", kLinearAttention, ImportLinearAttention, 3},
};

}  // namespace pliant::onnx
