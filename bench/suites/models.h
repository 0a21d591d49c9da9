// The models that the suites run, written in the ops that exporters use.
#ifndef PLIANT_BENCH_SUITES_MODELS_H_
#define PLIANT_BENCH_SUITES_MODELS_H_

#include <cstdint>
#include <functional>
#include <string>

#include "compiler/compile.h"

namespace pliant::bench {

class Graph;

struct Recipe {
  std::string name;  // Recipes of one name build the same model.
  std::function<void(Graph&)> build;
  SkipPadding skip_padding = SkipPadding::kIfUnseen;
};

enum class Family {
  kBert,   // An encoder with a padding mask
  kGpt2,   // A decoder with learnt positions, LayerNorm, biases and GELU
  kLlama,  // A decoder with rotary positions, RMSNorm, grouped queries and SwiGLU
};

struct Transformer {
  const char* name;
  Family family;
  int64_t layers;
  int64_t width;
  int64_t heads;
  int64_t key_heads;
  int64_t hidden;
  int64_t vocabulary;
  int64_t positions;

  bool is_decoder() const { return family != Family::kBert; }
  int64_t head_size() const { return width / heads; }
  int64_t key_width() const { return key_heads * head_size(); }
  // The elements of the matrices by which each token is multiplied.
  int64_t MatrixElements() const;
};

// Name, family, layers, width, heads, key heads, hidden width, vocabulary and positions. The tiny
// ones show the cost of everything but arithmetic.
inline constexpr Transformer kTinyBert = {"TinyEncoder", Family::kBert, 1, 32, 2, 2, 64, 100, 512};
inline constexpr Transformer kMiniLm = {"MiniLM-L6", Family::kBert, 6,     384, 12,
                                        12,          1536,          30522, 512};
inline constexpr Transformer kBertBase = {"BERT-base", Family::kBert, 12,    768, 12,
                                          12,          3072,          30522, 512};
inline constexpr Transformer kTinyGpt2 = {"TinyGPT-2", Family::kGpt2, 1, 32, 2, 2, 64, 100, 1024};
inline constexpr Transformer kGpt2Small = {"GPT-2", Family::kGpt2, 12,    768, 12,
                                           12,      3072,          50257, 1024};
inline constexpr Transformer kTinyLlama = {"TinySmolLM2", Family::kLlama, 1, 64, 4, 2, 64, 100,
                                           8192};
inline constexpr Transformer kSmolLm2 = {"SmolLM2-135M", Family::kLlama, 30,  576, 9, 3,
                                         1536,           49152,          8192};
inline constexpr Transformer kLlama1B = {"LLaMA-1B", Family::kLlama, 16,     2048, 32,
                                         8,          8192,           128256, 8192};

// The dims are `batch` and `sequence`. A decoder also has `past`, and `total` for their sum. It
// gives the logits of every position, and its cache with the new keys and values appended.
Recipe TransformerModel(const Transformer& transformer);

// [rows, depth] times constant weights.
Recipe MatmulModel(int64_t depth, int64_t columns);

// Q, K and V of [batch, heads, sequence, head_size], and an additive mask over the keys.
Recipe AttentionModel(int64_t heads, int64_t head_size);

// Each of these maps [rows, columns] to the same shape.
Recipe SoftmaxModel(int64_t columns);
Recipe LayerNormModel(int64_t columns);
Recipe BiasGeluModel(int64_t columns);

// A Relu of [elements].
Recipe OneKernelModel();

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_MODELS_H_
