#include "bench/suites/models.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "bench/suites/graph.h"

namespace pliant::bench {
namespace {

constexpr float kSmall = 0.1f;  // The spread of biases, scales and embeddings
constexpr float kLowestHalf = -65504;

// Exports of an f16 model keep a few steps in f32. In an f32 model these two add no node.
Value Widen(Graph& g, const Value& x) {
  if (g.floats() == DType::kFloat32) return x;
  return g.Node("Cast", {x}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
}

Value Narrow(Graph& g, const Value& x) {
  if (g.floats() == DType::kFloat32) return x;
  return g.Node("Cast", {x}, {{"to", static_cast<int64_t>(g.floats())}});
}

// The weights keep the variance, so that no layer overflows or sinks into denormals.
Value Project(Graph& g, const Value& x, int64_t depth, int64_t columns) {
  return g.Node("MatMul", {x, g.Weight({depth, columns}, std::sqrt(3.0f / depth))});
}

Value AddBias(Graph& g, const Value& x, int64_t columns) {
  return g.Node("Add", {x, g.Weight({columns}, kSmall)});
}

Value Linear(Graph& g, const Value& x, int64_t depth, int64_t columns) {
  return AddBias(g, Project(g, x, depth, columns), columns);
}

Value LayerNorm(Graph& g, const Value& x, int64_t width) {
  return g.Node("LayerNormalization", {x, g.Weight({width}, kSmall, 1), g.Weight({width}, kSmall)});
}

Value RmsNorm(Graph& g, const Value& x, int64_t width) {
  const auto number = [&](float value) { return g.Float(value, DType::kFloat32); };
  const Value wide = Widen(g, x);
  const Value mean = g.Node("ReduceMean", {g.Node("Pow", {wide, number(2)}), g.List({-1})});
  const Value root = g.Node("Sqrt", {g.Node("Add", {mean, number(1e-5f)})});
  const Value normal = g.Node("Mul", {wide, g.Node("Div", {number(1), root})});
  return g.Node("Mul", {g.Weight({width}, kSmall, 1), Narrow(g, normal)});
}

// x * (1 + curve) / 2
Value Gate(Graph& g, const Value& x, const Value& curve) {
  return g.Node("Mul", {g.Node("Mul", {x, g.Node("Add", {curve, g.Float(1)})}), g.Float(0.5f)});
}

Value Gelu(Graph& g, const Value& x) {
  return Gate(g, x, g.Node("Erf", {g.Node("Div", {x, g.Float(std::numbers::sqrt2_v<float>)})}));
}

Value TanhGelu(Graph& g, const Value& x) {
  const Value cubic = g.Node("Mul", {g.Node("Pow", {x, g.Float(3)}), g.Float(0.044715f)});
  const Value scale = g.Float(std::sqrt(2 / std::numbers::pi_v<float>));
  return Gate(g, x, g.Node("Tanh", {g.Node("Mul", {g.Node("Add", {x, cubic}), scale})}));
}

Value Attend(Graph& g, const Value& q, const Value& k, const Value& v, const Value& mask,
             int64_t head_size) {
  const Value scores =
      g.Node("MatMul", {q, g.Node("Transpose", {k}, {{"perm", Ints{0, 1, 3, 2}}})});
  const Value scaled = g.Node("Div", {scores, g.Float(std::sqrt(head_size))});
  return g.Node("MatMul", {g.Node("Softmax", {g.Node("Add", {scaled, mask})}), v});
}

// bench/gpu_bundle/torch_models.py reads the weights of BERT and LLaMA in the order made here.
class TransformerBuilder {
 public:
  TransformerBuilder(Graph& graph, const Transformer& transformer) : g_(graph), t_(transformer) {}

  void Build() {
    const Value table = g_.Weight({t_.vocabulary, t_.width}, kSmall);
    const Value x = g_.Node("Gather", {table, TokenInput("input_ids")});
    if (!t_.is_decoder()) {
      g_.Output(Bert(x));
      return;
    }
    mask_ = CausalMask(x);
    const Value positions = TokenInput("position_ids");
    const Value last = t_.family == Family::kGpt2 ? Gpt2(x, positions) : Llama(x, positions);
    g_.Output(g_.Node("MatMul", {last, g_.Node("Transpose", {table})}));
  }

 private:
  Value Bert(Value x) {
    mask_ = Additive(PaddingMask("sequence"));
    x = Add(x, Lookup(2, t_.width, TokenInput("token_type_ids")));
    x = Add(x, Lookup(t_.positions, t_.width, Range(g_.Integer(0), SizeOf(x, 1))));
    x = LayerNorm(g_, x, t_.width);
    for (int64_t layer = 0; layer < t_.layers; ++layer) {
      const auto part = [&] { return SplitHeads(Linear(g_, x, t_.width, t_.width)); };
      const Value q = part();
      const Value k = part();
      const Value mixed = AttendAndMerge(q, k, part());
      x = LayerNorm(g_, Add(Linear(g_, mixed, t_.width, t_.width), x), t_.width);
      const Value hidden = Gelu(g_, Linear(g_, x, t_.width, t_.hidden));
      x = LayerNorm(g_, Add(Linear(g_, hidden, t_.hidden, t_.width), x), t_.width);
    }
    return x;
  }

  Value Gpt2(Value x, const Value& positions) {
    x = Add(x, Lookup(t_.positions, t_.width, positions));
    for (int64_t layer = 0; layer < t_.layers; ++layer) {
      const std::vector<Value> qkv =
          g_.Split(Linear(g_, LayerNorm(g_, x, t_.width), t_.width, 3 * t_.width), 3);
      const Value k = Cached(layer, "key", SplitHeads(qkv[1]));
      const Value v = Cached(layer, "value", SplitHeads(qkv[2]));
      x = Add(x, Linear(g_, AttendAndMerge(SplitHeads(qkv[0]), k, v), t_.width, t_.width));
      const Value hidden = Linear(g_, LayerNorm(g_, x, t_.width), t_.width, t_.hidden);
      x = Add(x, Linear(g_, TanhGelu(g_, hidden), t_.hidden, t_.width));
    }
    return LayerNorm(g_, x, t_.width);
  }

  Value Llama(Value x, const Value& positions) {
    const Value angles = Angles(positions);
    const Value cos = Narrow(g_, g_.Node("Cos", {angles}));
    const Value sin = Narrow(g_, g_.Node("Sin", {angles}));
    for (int64_t layer = 0; layer < t_.layers; ++layer) {
      Value normal = RmsNorm(g_, x, t_.width);
      const auto project = [&](int64_t columns) { return Project(g_, normal, t_.width, columns); };
      const Value q = Rotate(SplitHeads(project(t_.width)), cos, sin);
      const Value new_keys = Rotate(SplitHeads(project(t_.key_width())), cos, sin);
      const Value k = RepeatHeads(Cached(layer, "key", new_keys));
      const Value v = RepeatHeads(Cached(layer, "value", SplitHeads(project(t_.key_width()))));
      x = Add(x, Project(g_, AttendAndMerge(q, k, v), t_.width, t_.width));
      normal = RmsNorm(g_, x, t_.width);
      const Value gate = project(t_.hidden);
      const Value silu = Mul(gate, g_.Node("Sigmoid", {gate}));
      x = Add(x, Project(g_, Mul(silu, project(t_.hidden)), t_.hidden, t_.width));
    }
    return RmsNorm(g_, x, t_.width);
  }

  // [batch, 1, 1, keys]
  Value PaddingMask(const char* keys) {
    const Value mask = g_.Input("attention_mask", {"batch", keys}, DType::kInt64);
    return Unsqueeze(Cast(mask, DType::kBool), {1, 2});
  }

  // [batch, 1, sequence, total]
  Value CausalMask(const Value& x) {
    const Value present = PaddingMask("total");
    const Value total = SizeOf(present, 3);
    const Value queries = Range(g_.Node("Sub", {total, SizeOf(x, 1)}), total);
    const Value keys = Range(g_.Integer(0), total);
    const Value earlier = g_.Node("LessOrEqual", {keys, Unsqueeze(queries, {1})});
    return Additive(g_.Node("And", {earlier, present}));
  }

  Value Additive(const Value& seen) {
    const float lowest =
        g_.floats() == DType::kFloat16 ? kLowestHalf : std::numeric_limits<float>::lowest();
    return g_.Node("Where", {seen, g_.Float(0), g_.Float(lowest)});
  }

  // [batch, 1, sequence, head_size]
  Value Angles(const Value& positions) {
    const Value frequencies = Widen(g_, g_.Weight({t_.head_size() / 2}, 0.5f, 0.5f));
    const Value half = Mul(Unsqueeze(Cast(positions, DType::kFloat32), {1, 3}), frequencies);
    return g_.Node("Concat", {half, half}, {{"axis", -1}});
  }

  Value Rotate(const Value& x, const Value& cos, const Value& sin) {
    const std::vector<Value> halves = g_.Split(x, 2);
    const Value turned =
        g_.Node("Concat", {g_.Node("Neg", {halves[1]}), halves[0]}, {{"axis", -1}});
    const Value kept = Mul(x, cos);
    return Add(kept, Mul(turned, sin));
  }

  Value Cached(int64_t layer, const char* kind, const Value& fresh) {
    const Value past = g_.Input(absl::StrCat("past.", layer, ".", kind),
                                {"batch", t_.key_heads, "past", t_.head_size()});
    return g_.Output(g_.Node("Concat", {past, fresh}, {{"axis", 2}}));
  }

  // Gives each group of queries its key head.
  Value RepeatHeads(const Value& x) {
    const Value times = g_.List({1, 1, t_.heads / t_.key_heads, 1, 1});
    const Value copies = g_.Node("Expand", {Unsqueeze(x, {2}), times});
    return g_.Node("Reshape", {copies, g_.List({0, t_.heads, -1, t_.head_size()})});
  }

  Value SplitHeads(const Value& x) {
    return SwapHeads(g_.Node("Reshape", {x, g_.List({0, 0, -1, t_.head_size()})}));
  }

  Value AttendAndMerge(const Value& q, const Value& k, const Value& v) {
    const Value mixed = SwapHeads(Attend(g_, q, k, v, mask_, t_.head_size()));
    return g_.Node("Reshape", {mixed, g_.List({0, 0, t_.width})});
  }

  Value SwapHeads(const Value& x) {
    return g_.Node("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3}}});
  }
  Value TokenInput(const char* name) {
    return g_.Input(name, {"batch", "sequence"}, DType::kInt64);
  }
  Value Lookup(int64_t rows, int64_t columns, const Value& indices) {
    return g_.Node("Gather", {g_.Weight({rows, columns}, kSmall), indices});
  }
  Value SizeOf(const Value& x, int64_t axis) {
    return g_.Node("Gather", {g_.Node("Shape", {x}), g_.Integer(axis)});
  }
  Value Range(const Value& begin, const Value& end) {
    return g_.Node("Range", {begin, end, g_.Integer(1)});
  }
  Value Cast(const Value& x, DType to) {
    return g_.Node("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
  }
  Value Unsqueeze(const Value& x, const Ints& axes) {
    return g_.Node("Unsqueeze", {x, g_.List(axes)});
  }
  Value Add(const Value& a, const Value& b) { return g_.Node("Add", {a, b}); }
  Value Mul(const Value& a, const Value& b) { return g_.Node("Mul", {a, b}); }

  Graph& g_;
  const Transformer& t_;
  Value mask_;
};

Recipe OverRows(const char* name, int64_t columns, Value (*apply)(Graph&, const Value&, int64_t)) {
  return {absl::StrCat(name, "-", columns),
          [=](Graph& g) { g.Output(apply(g, g.Input("x", {"rows", columns}), columns)); }};
}

}  // namespace

int64_t Transformer::MatrixElements() const {
  const int64_t attention = 2 * width * (width + key_width());
  const int64_t feed_forward = (family == Family::kLlama ? 3 : 2) * width * hidden;
  return layers * (attention + feed_forward) + (is_decoder() ? width * vocabulary : 0);
}

Recipe TransformerModel(const Transformer& transformer) {
  return {transformer.name, [=](Graph& g) { TransformerBuilder(g, transformer).Build(); }};
}

Recipe MatmulModel(int64_t depth, int64_t columns) {
  return {absl::StrCat("matmul-", depth, "-", columns),
          [=](Graph& g) { g.Output(Project(g, g.Input("x", {"rows", depth}), depth, columns)); }};
}

Recipe AttentionModel(int64_t heads, int64_t head_size) {
  return {absl::StrCat("attention-", heads, "-", head_size), [=](Graph& g) {
            const std::vector<Graph::Dim> dims = {"batch", heads, "sequence", head_size};
            const Value q = g.Input("q", dims);
            const Value k = g.Input("k", dims);
            const Value v = g.Input("v", dims);
            const Value mask = g.Input("mask", {"batch", 1, 1, "sequence"});
            g.Output(Attend(g, q, k, v, mask, head_size));
          }};
}

Recipe SoftmaxModel(int64_t columns) {
  return OverRows("softmax", columns,
                  [](Graph& g, const Value& x, int64_t) { return g.Node("Softmax", {x}); });
}

Recipe LayerNormModel(int64_t columns) { return OverRows("layer-norm", columns, LayerNorm); }

Recipe BiasGeluModel(int64_t columns) {
  return OverRows("bias-gelu", columns, [](Graph& g, const Value& x, int64_t width) {
    return Gelu(g, AddBias(g, x, width));
  });
}

Recipe OneKernelModel() {
  return {"relu", [](Graph& g) { g.Output(g.Node("Relu", {g.Input("x", {"elements"})})); }};
}

}  // namespace pliant::bench
