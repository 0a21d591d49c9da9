// Losses, which a model may give beside its predictions.
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

// `logs` is [N, C, ...], and has been widened.
absl::StatusOr<Tensor> NegativeLogLikelihood(const Node& node, Tensor logs) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const std::string reduction,
                          node.Choice("reduction", {"mean", "sum", "none"}));
  Dims dims = logs.dims().vec();
  dims.erase(dims.begin() + 1);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(1, dims));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(2, logs.dim(1)));
  const Tensor given = Cast(Refresh(node.input(1)), DType::kI64);
  const Tensor ignored = node.Has("ignore_index")
                             ? Eq(given, Scalar(builder, node.Int("ignore_index")))
                             : Zeros(builder, DType::kBool, dims);
  const Tensor targets = Where(ignored, 0, given);
  const Tensor weights =
      node.input(2) ? Take(Widen(node.input(2)), targets, 0) : Scalar(builder, logs.dtype(), 1);
  const Tensor losses = Where(
      ignored, 0, -DropAxes(GatherAlong(Refresh(logs), InsertAxis(targets, 1), 1), {1}) * weights);
  const auto sum = [](Tensor x) { return ReduceAway(ReduceKind::kSum, x, AxisRange(0, x.rank())); };
  const Tensor loss =
      reduction == "none"
          ? losses
          : (reduction == "sum" ? sum(losses) : sum(losses) / sum(Where(ignored, 0, weights)));
  return Cast(loss, node.input(0).dtype());
}

Result ImportNegativeLogLikelihood(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  return NegativeLogLikelihood(node, Widen(node.input(0)));
}

Result ImportSoftmaxCrossEntropy(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const Tensor scores = Widen(node.input(0));
  const Tensor shifted = scores - Reduce(ReduceKind::kMax, scores, {1});
  const Tensor logs = shifted - Log(Reduce(ReduceKind::kSum, Exp(shifted), {1}));
  PLIANT_ASSIGN_OR_RETURN(const Tensor loss, NegativeLogLikelihood(node, logs));
  return Tensors{loss, Cast(logs, node.input(0).dtype())};
}

}  // namespace

constexpr Rules kLossRules = {
    {"NegativeLogLikelihoodLoss", 12, "Fi?F", "ignore_index:i reduction:s",
     ImportNegativeLogLikelihood},
    {"SoftmaxCrossEntropyLoss", 12, "Fi?F", "ignore_index:i reduction:s", ImportSoftmaxCrossEntropy,
     2},
};

}  // namespace pliant::onnx
