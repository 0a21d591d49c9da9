// Activation functions. Those of several steps take them in f32 at least.
#include <numbers>

#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

using Formula = Tensor (*)(const Node& node, Tensor x);

// A gated activation multiplies the result by its second input.
template <Formula kFormula>
Result ImportActivation(const Node& node) {
  const std::string approximate = node.String("approximate", "none");
  if (approximate != "none" && approximate != "tanh") {
    return node.Error("has approximate = '", approximate, "', which is neither 'none' nor 'tanh'");
  }
  Tensor y = kFormula(node, Widen(node.input(0)));
  if (node.input(1)) y = y * Widen(node.input(1));
  return Cast(y, node.input(0).dtype());
}

// The second input, if there is one, is added first.
template <Formula kFormula>
Result ImportBiasedActivation(const Node& node) {
  Tensor x = Widen(node.input(0));
  if (node.input(1)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1));
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 1, 1));
    x = x + BroadcastInto(Widen(node.input(1)), x.dims());
  }
  return Cast(kFormula(node, x), node.input(0).dtype());
}

Tensor Expm1(Tensor x) { return Map(MapKind::kExpm1, {x}); }

Tensor Sigmoid(const Node& /*node*/, Tensor x) { return 1 / (1 + Exp(-x)); }

// exp(x) itself would overflow.
Tensor Softplus(const Node& /*node*/, Tensor x) {
  const Tensor excess = Map(MapKind::kLog1p, {Exp(-Abs(x))});
  return Maximum(x, 0) + excess;
}

Tensor Celu(const Node& node, Tensor x) {
  const float alpha = node.Float("alpha", 1);
  return Where(Lt(x, 0), alpha * Expm1(x / alpha), x);
}

Tensor Elu(const Node& node, Tensor x) {
  return Where(Lt(x, 0), node.Float("alpha", 1) * Expm1(x), x);
}

// The halving comes first, or the largest floats would overflow.
Tensor ErfGelu(const Node& /*node*/, Tensor x) {
  return x * 0.5 * (Map(MapKind::kErf, {x * (1 / std::numbers::sqrt2)}) + 1);
}

// (tanh(u) + 1) / 2 is 1 / (1 + exp(-2u)), where nothing cancels.
Tensor TanhGelu(const Node& /*node*/, Tensor x) {
  constexpr double kScale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / (Exp(x * (x * x * (0.044715 * kScale) + kScale)) + 1);
}

Tensor Gelu(const Node& node, Tensor x) {
  return node.String("approximate") == "tanh" ? TanhGelu(node, x) : ErfGelu(node, x);
}

Tensor QuickGelu(const Node& node, Tensor x) {
  return x * Sigmoid(node, x * node.Float("alpha", 1.702F));
}

Tensor HardSigmoid(const Node& node, Tensor x) {
  return Clamp(x * node.Float("alpha", 0.2F) + node.Float("beta", 0.5F), 0, 1);
}

Tensor HardSwish(const Node& /*node*/, Tensor x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Tensor LeakyRelu(const Node& node, Tensor x) {
  return Where(Lt(x, 0), x * node.Float("alpha", 0.01F), x);
}

Tensor Mish(const Node& node, Tensor x) { return x * Tanh(Softplus(node, x)); }

Tensor Selu(const Node& node, Tensor x) {
  const float alpha = node.Float("alpha", 1.67326319217681884765625F);
  return Where(Lt(x, 0), alpha * Expm1(x), x) * node.Float("gamma", 1.05070102214813232421875F);
}

Tensor Shrink(const Node& node, Tensor x) {
  if (!ir::IsFloat(x.dtype())) x = Cast(x, DType::kF64);
  const float bias = node.Float("bias");
  const float lambda = node.Float("lambd", 0.5F);
  return Where(Lt(x, -lambda), x + bias, Where(Lt(lambda, x), x - bias, 0));
}

Tensor Softsign(const Node& /*node*/, Tensor x) { return x / (1 + Abs(x)); }

Tensor Swish(const Node& node, Tensor x) {
  const float alpha = node.Float("alpha", 1);
  return x * Sigmoid(node, alpha == 1 ? x : x * alpha);
}

Tensor ThresholdedRelu(const Node& node, Tensor x) {
  return Where(Lt(node.Float("alpha", 1), x), x, 0);
}

// These four are from before ONNX 1.5, and ONNX Runtime still runs them.
Tensor Affine(const Node& node, Tensor x) {
  return x * node.Float("alpha", 1) + node.Float("beta");
}

Tensor ParametricSoftplus(const Node& node, Tensor x) {
  return Softplus(node, x * node.Float("beta", 1)) * node.Float("alpha", 1);
}

Tensor Scale(const Node& node, Tensor x) { return x * node.Float("scale", 1); }

Tensor ScaledTanh(const Node& node, Tensor x) {
  return Tanh(x * node.Float("beta", 1)) * node.Float("alpha", 1);
}

Result ImportRelu(const Node& node) { return Maximum(node.input(0), 0); }

Result ImportPRelu(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 0, x.rank()));
  const Tensor scaled = x * BroadcastInto(node.input(1), x.dims());
  return Where(Lt(x, 0), scaled, x);
}

}  // namespace

constexpr Rules kActivationRules = {
    {"Affine", 1, "F", "alpha:f beta:f", ImportActivation<Affine>},
    {"Celu", 12, "F", "alpha:f", ImportActivation<Celu>},
    {"Elu", 6, "F", "alpha:f", ImportActivation<Elu>},
    {"GeGLU", 29, "FF", "approximate:s", ImportActivation<Gelu>},
    {"Gelu", 20, "F", "approximate:s", ImportActivation<Gelu>},
    {"HardSigmoid", 6, "F", "alpha:f beta:f", ImportActivation<HardSigmoid>},
    {"HardSwish", 14, "F", "", ImportActivation<HardSwish>},
    {"LeakyRelu", 6, "F", "alpha:f", ImportActivation<LeakyRelu>},
    {"Mish", 18, "F", "", ImportActivation<Mish>},
    {"PRelu", 7, "NN", "", ImportPRelu},
    {"ParametricSoftplus", 1, "F", "alpha:f beta:f", ImportActivation<ParametricSoftplus>},
    {"Relu", 6, "N", "", ImportRelu},
    {"Scale", 1, "F", "scale:f", ImportActivation<Scale>},
    {"ScaledTanh", 1, "F", "alpha:f beta:f", ImportActivation<ScaledTanh>},
    {"Selu", 6, "F", "alpha:f gamma:f", ImportActivation<Selu>},
    {"Shrink", 9, "N", "bias:f lambd:f", ImportActivation<Shrink>},
    {"Sigmoid", 6, "F", "", ImportActivation<Sigmoid>},
    {"Softplus", 1, "F", "", ImportActivation<Softplus>},
    {"Softsign", 1, "F", "", ImportActivation<Softsign>},
    {"SwiGLU", 28, "FF", "alpha:f", ImportActivation<Swish>},
    {"Swish", 24, "F", "alpha:f", ImportActivation<Swish>},
    {"ThresholdedRelu", 1, "F", "alpha:f", ImportActivation<ThresholdedRelu>},
    {"com.microsoft.BiasGelu", 1, "FF", "", ImportBiasedActivation<ErfGelu>},
    {"com.microsoft.FastGelu", 1, "F?F", "", ImportBiasedActivation<TanhGelu>},
    {"com.microsoft.Gelu", 1, "F", "", ImportActivation<ErfGelu>},
    {"com.microsoft.QuickGelu", 1, "F", "alpha:f", ImportActivation<QuickGelu>},
};

}  // namespace pliant::onnx
