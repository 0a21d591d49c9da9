// RNN, GRU and LSTM. The inputs of all steps are multiplied at once, and a loop does the rest.
#include <functional>
#include <map>

#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/onnx.pb.h"
#include "compiler/onnx/ops/quantized/quantization.h"

namespace pliant::onnx {
namespace {

enum Input : size_t {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kFirstH,
  kFirstC,
  kPeepholes,
  kWScale,
  kWZeroPoint,
  kRScale,
  kRZeroPoint
};

using Activation = std::function<Tensor(Tensor)>;

// One for each name. Those that take an alpha or a beta take the next of its list.
absl::StatusOr<std::vector<Activation>> ReadActivations(const Node& node,
                                                        std::vector<std::string> names) {
  constexpr llvm::StringRef kKnown[] = {"Affine",   "Elu",        "HardSigmoid",    "LeakyRelu",
                                        "Relu",     "ScaledTanh", "Sigmoid",        "Softplus",
                                        "Softsign", "Tanh",       "ThresholdedRelu"};
  if (const onnx_schema::AttributeProto* given = node.Attribute("activations");
      given != nullptr && !given->strings().empty()) {
    if (given->strings_size() < std::ssize(names))
      return node.Error("needs ", names.size(), " activations, but has ", given->strings_size());
    names.assign(given->strings().begin(), given->strings().begin() + std::ssize(names));
  }
  std::map<llvm::StringRef, size_t> taken;
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const auto* known =
        llvm::find_if(kKnown, [&](llvm::StringRef op) { return op.equals_insensitive(name); });
    if (known == std::end(kKnown))
      return node.Error("has the activation '", name, "', which Pliant does not support");
    const OpRule* rule = FindRule(*known, kLatestOpset);
    std::map<llvm::StringRef, onnx_schema::AttributeProto> parameters;
    for (const llvm::StringRef parameter : {"alpha", "beta"}) {
      const std::vector<double> values = node.Floats(("activation_" + parameter).str());
      if (llvm::StringRef(rule->attributes).contains(parameter) &&
          taken[parameter] < values.size()) {
        parameters[parameter].set_f(static_cast<float>(values[taken[parameter]++]));
      }
    }
    activations.emplace_back([&node, rule, parameters](Tensor x) {
      NamedAttributes attributes;
      for (const auto& [parameter, value] : parameters) attributes.push_back({parameter, &value});
      return rule->import(node.With({x}, attributes))->values[0].tensor;
    });
  }
  return activations;
}

// What one direction of a layer computes with.
class Direction {
 public:
  Direction(const Node& node, int64_t number, Expr hidden, llvm::ArrayRef<Activation> activations)
      : node_(node),
        number_(number),
        hidden_(hidden),
        activations_(activations),
        input_weights_(Matrix(kW, kWScale)),
        state_weights_(Matrix(kR, kRScale)) {}

  const Node& node() const { return node_; }
  // This direction's part of an input, or null.
  Tensor Own(size_t input, int64_t axis = 0) const {
    return node_.input(input) ? Widen(Pick(Refresh(node_.input(input)), axis, number_)) : Tensor();
  }
  // `count` gates from number `first`, along the last axis.
  Tensor Gates(Tensor all, int64_t first, int64_t count = 1) const {
    return Slice(all, all.rank() - 1, hidden_ * first, hidden_ * count);
  }

  Tensor Activate(size_t which, Tensor x) const { return activations_[which](x); }
  Tensor ClipAndActivate(size_t which, Tensor x) const {
    return Activate(which,
                    node_.Has("clip") ? Clamp(x, -node_.Float("clip"), node_.Float("clip")) : x);
  }

  Tensor TimesInputWeights(Tensor x) const { return Matmul(AsOperand(x), input_weights_); }
  Tensor TimesStateWeights(Tensor h) const { return Matmul(AsOperand(h), state_weights_); }
  Tensor state_weights() const { return state_weights_; }

 private:
  bool is_quantized() const { return static_cast<bool>(node_.input(kWScale)); }

  // With a column for each unit of each gate. Quantised weights are stored that way.
  Tensor Matrix(size_t input, size_t scale) const {
    return is_quantized() ? Dequantize(Own(input), {Own(scale), Own(scale + 1)})
                          : SwapLastAxes(Own(input));
  }

  Tensor AsOperand(Tensor x) const {
    if (!is_quantized()) return x;
    const Quantized rounded = QuantizeDynamically(x);
    return Dequantize(rounded.values, rounded.encoding);
  }

  const Node& node_;
  int64_t number_;
  Expr hidden_;
  llvm::ArrayRef<Activation> activations_;
  Tensor input_weights_;
  Tensor state_weights_;
};

// `x` is the step's input times the weights, plus the biases. The first state is the output.
using Step = Tensors (*)(const Direction& d, Tensor x, const Tensors& states);

Tensors RnnStep(const Direction& d, Tensor x, const Tensors& states) {
  return {d.ClipAndActivate(0, x + d.TimesStateWeights(states[0]))};
}

// The gates are update, reset and hidden.
Tensors GruStep(const Direction& d, Tensor x, const Tensors& states) {
  const Tensor h = states[0];
  const bool resets_last = d.node().Flag("linear_before_reset");
  const Tensor products = Matmul(h, d.Gates(d.state_weights(), 0, resets_last ? 3 : 2));
  const Tensor update = d.ClipAndActivate(0, d.Gates(x, 0) + d.Gates(products, 0));
  const Tensor reset = d.ClipAndActivate(0, d.Gates(x, 1) + d.Gates(products, 1));
  Tensor recalled =
      resets_last ? d.Gates(products, 2) : Matmul(reset * h, d.Gates(d.state_weights(), 2));
  if (const Tensor bias = d.Own(kBias)) recalled = recalled + d.Gates(bias, 5);
  const Tensor candidate =
      d.ClipAndActivate(1, d.Gates(x, 2) + (resets_last ? reset * recalled : recalled));
  return {(1 - update) * candidate + update * h};
}

// The gates are input, output, forget and cell.
Tensors LstmStep(const Direction& d, Tensor x, const Tensors& states) {
  const Tensor sums = x + d.TimesStateWeights(states[0]);
  const Tensor peepholes = d.Own(kPeepholes);
  const auto gate = [&](int64_t number, Tensor cell) {
    const Tensor own = d.Gates(sums, number);
    return d.ClipAndActivate(0, peepholes ? own + d.Gates(peepholes, number) * cell : own);
  };
  const Tensor input = gate(0, states[1]);
  const Tensor forget = d.node().Flag("input_forget") ? 1 - input : gate(2, states[1]);
  const Tensor cell = forget * states[1] + input * d.ClipAndActivate(1, d.Gates(sums, 3));
  return {gate(1, cell) * d.Activate(2, cell), cell};
}

struct Cell {
  Step step;
  int64_t gates;
  // The bias of the state's products is added ahead for so many gates. The step adds the rest.
  int64_t biased_gates;
  size_t states;
  llvm::ArrayRef<const char*> activations;
};

constexpr const char* kGateAndTanhs[] = {"Sigmoid", "Tanh", "Tanh"};
constexpr Cell kRnn = {RnnStep, 1, 1, 1, {kGateAndTanhs + 1, 1}};
constexpr Cell kGru = {GruStep, 3, 2, 1, {kGateAndTanhs, 2}};
constexpr Cell kLstm = {LstmStep, 4, 4, 2, kGateAndTanhs};

// Gives the outputs of all steps, as [steps, batch, hidden], and then the last states.
absl::StatusOr<Tensors> RunDirection(const Cell& cell, const Direction& d, Tensor x,
                                     const Tensors& firsts, bool backwards) {
  const Node& node = d.node();
  Builder& builder = node.builder();
  const Expr steps = x.dim(0);
  Tensor inputs = d.TimesInputWeights(x);
  if (const Tensor bias = d.Own(kBias)) {
    inputs = inputs + (d.Gates(bias, 0, cell.gates) +
                       WithSize(d.Gates(bias, cell.gates, cell.biased_gates), 0, inputs.dim(2)));
  }
  Tensor lengths = node.input(kLengths);
  if (lengths) lengths = AppendAxes(InBounds(Refresh(lengths), steps + 1, Negative::kRefused), 1);
  const auto body = [&](Expr iteration, const Tensors& states) -> absl::StatusOr<Turn> {
    const Expr time = backwards ? steps - 1 - iteration : iteration;
    Tensors next = cell.step(d, Pick(inputs, 0, time), states);
    for (size_t i = 0; lengths && i < next.size(); ++i)
      next[i] = Where(Lt(Scalar(builder, time), lengths), next[i], states[i]);
    return Turn{next, {next[0]}};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, steps, firsts, body));
  Tensors results = {backwards ? Reverse(all.stacked[0], 0) : all.stacked[0]};
  if (lengths) results[0] = Where(Lt(Iota(builder, steps, 0, 3), lengths), results[0], 0);
  // As in ONNX Runtime, a sequence of no steps ends in zeros.
  for (Tensor state : all.carried)
    results.push_back(lengths ? Where(Lt(0, lengths), state, 0) : state);
  return results;
}

// Gives the size of a state. `x` is [steps, batch, inputs].
absl::StatusOr<Expr> ValidateSizes(const Node& node, const Cell& cell, Tensor x, Expr directions) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kR, 3, 3));
  const bool is_quantized = static_cast<bool>(node.input(kWScale));
  const Expr hidden = node.Has("hidden_size") ? builder.Int(node.Int("hidden_size"))
                                              : node.input(kR).dim(is_quantized ? 1 : 2);
  const Expr units = hidden * cell.gates;
  for (auto [input, depth] : {std::pair(kW, x.dim(2)), std::pair(kR, hidden)}) {
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(
        input, is_quantized ? Dims{directions, depth, units} : Dims{directions, units, depth}));
  }
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBias, {directions, 2 * units}));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kLengths, x.dim(1)));
  for (size_t input : {kFirstH, kFirstC}) {
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(input, node.Flag("layout")
                                                      ? Dims{x.dim(1), directions, hidden}
                                                      : Dims{directions, x.dim(1), hidden}));
  }
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kPeepholes, {directions, 3 * hidden}));
  for (size_t input = kWScale; is_quantized && input <= kRZeroPoint; ++input) {
    PLIANT_RETURN_IF_ERROR(node.ExpectDims(
        input, node.input(input).rank() == 1 ? Dims{directions} : Dims{directions, units}));
  }
  return hidden;
}

template <const Cell& kCell>
Result ImportLayer(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kX, 3, 3));
  PLIANT_ASSIGN_OR_RETURN(const std::string way,
                          node.Choice("direction", {"forward", "reverse", "bidirectional"}));
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int64_t direction_axis = node.Int("layout");
  const Tensor x = MoveAxis(Widen(node.input(kX)), direction_axis, 0);
  PLIANT_ASSIGN_OR_RETURN(const Expr hidden,
                          ValidateSizes(node, kCell, x, node.builder().Int(directions)));
  std::vector<std::string> usual;
  for (int64_t i = 0; i < directions; ++i) llvm::append_range(usual, kCell.activations);
  PLIANT_ASSIGN_OR_RETURN(const std::vector<Activation> activations, ReadActivations(node, usual));
  std::vector<Tensors> parts(1 + kCell.states);
  for (int64_t number = 0; number < directions; ++number) {
    const Direction d(node, number, hidden,
                      llvm::ArrayRef(activations).drop_front(number * kCell.activations.size()));
    Tensors firsts;
    for (size_t i = 0; i < kCell.states; ++i) {
      const Tensor given = d.Own(kFirstH + i, direction_axis);
      firsts.push_back(given ? given : Zeros(node.builder(), x.dtype(), {x.dim(1), hidden}));
    }
    PLIANT_ASSIGN_OR_RETURN(const Tensors own, RunDirection(kCell, d, Refresh(x), firsts,
                                                            number == 1 || way == "reverse"));
    for (auto [list, result] : llvm::zip_equal(parts, own))
      list.push_back(Cast(result, node.input(kX).dtype()));
  }
  Tensors results = {MoveAxis(Stack(parts[0], 1), 2, direction_axis == 1 ? 0 : 2)};
  for (const Tensors& states : llvm::drop_begin(parts))
    results.push_back(Stack(states, direction_axis));
  return results;
}

}  // namespace

#define PLIANT_RECURRENT_ATTRIBUTES \
  "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i "

constexpr Rules kRecurrentRules = {
    {"GRU", 7, "FFF?FiF", PLIANT_RECURRENT_ATTRIBUTES "layout:b linear_before_reset:i",
     ImportLayer<kGru>, 2},
    {"LSTM", 7, "FFF?FiFFF", PLIANT_RECURRENT_ATTRIBUTES "input_forget:b layout:b",
     ImportLayer<kLstm>, 3},
    {"RNN", 7, "FFF?FiF", PLIANT_RECURRENT_ATTRIBUTES "layout:b", ImportLayer<kRnn>, 2},
    {"com.microsoft.DynamicQuantizeLSTM", 1, "SEE?SiSSS!SESE",
     PLIANT_RECURRENT_ATTRIBUTES "input_forget:b", ImportLayer<kLstm>, 3},
};

#undef PLIANT_RECURRENT_ATTRIBUTES

}  // namespace pliant::onnx
