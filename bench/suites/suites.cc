// Which models are timed at which shapes, and how much work each call is.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "bench/suites/harness.h"
#include "tests/compiler/property/random.h"

namespace pliant::bench {
namespace {

using absl::StrCat;

using Sizes = std::vector<std::pair<int64_t, int64_t>>;

std::string Label(const tools::Shape& shape) {
  std::string label;
  for (const auto& [name, size] : shape) absl::StrAppend(&label, "/", name, ":", size);
  return label;
}

// Both products, with masked scores included.
double AttentionFlops(int64_t queries, int64_t keys, int64_t width) {
  return 4.0 * queries * keys * width;
}

Call TransformerCall(const Transformer& t, int64_t batch, int64_t sequence, int64_t past = 0) {
  const int64_t tokens = batch * sequence;
  Call call = {{{"batch", batch}, {"sequence", sequence}},
               {.tokens = static_cast<double>(tokens),
                .flops = 2.0 * tokens * t.MatrixElements() +
                         t.layers * AttentionFlops(tokens, past + sequence, t.width),
                .limit = Limit::kFmaPeak}};
  if (t.is_decoder()) {
    call.shape.insert(call.shape.end(), {{"past", past}, {"total", past + sequence}});
  }
  return call;
}

// It has to read each matrix and the cache once.
Call NextTokenCall(const Transformer& t, int64_t batch, int64_t past) {
  Call call = TransformerCall(t, batch, 1, past);
  const int64_t cache = 2 * t.layers * batch * past * t.key_width();
  call.work.bytes = (t.MatrixElements() + cache) * sizeof(float);
  call.work.limit = Limit::kReadBandwidth;
  return call;
}

void AddEncoder(Harness& harness, const Transformer& t) {
  const Sizes sizes = {{1, 8},   {1, 17},  {1, 32}, {1, 64}, {1, 127},
                       {1, 128}, {1, 384}, {3, 45}, {8, 128}};
  for (const auto& [batch, sequence] : sizes) {
    const Call call = TransformerCall(t, batch, sequence);
    harness.AddRepeated(StrCat("Encoder/", t.name, Label(call.shape)), TransformerModel(t), call);
  }
}

// One row is full, as in a batch that is padded to its longest. The lengths of the others are
// evenly spread about their mean, as widely as they can be. Only the tokens count as work.
Call PaddedCall(const Transformer& t, int64_t batch, int64_t sequence, int64_t percent) {
  const double tokens = batch * sequence * (100 - percent) / 100.0;
  const double mean = (tokens - sequence) / (batch - 1);
  const double spread = std::min(mean - 1, sequence - mean);
  Call call = {.shape = TransformerCall(t, batch, sequence).shape,
               .work = {.limit = Limit::kFmaPeak},
               .lengths = {sequence}};
  for (int64_t row = 0; row < batch - 1; ++row) {
    call.lengths.push_back(std::lround(mean + spread * (2.0 * row / (batch - 2) - 1)));
  }
  for (const int64_t length : call.lengths) {
    call.work.tokens += length;
    call.work.flops += TransformerCall(t, 1, length).work.flops;
  }
  return call;
}

void AddPadding(Harness& harness, const Transformer& t) {
  for (const int64_t percent : {0, 5, 10, 25, 50, 75, 85}) {
    const Call call = PaddedCall(t, 8, 128, percent);
    const std::string name = StrCat("Padding/", t.name, Label(call.shape), "/percent:", percent);
    const auto add = [&](const char* when, SkipPadding skip_padding) {
      const Recipe recipe = {StrCat(t.name, "-", when), TransformerModel(t).build, skip_padding};
      harness.AddRepeated(StrCat(name, "/skip:", when), recipe, call);
    };
    add("always", SkipPadding::kAlways);
    add("never", SkipPadding::kNever);
  }
}

void AddDecoder(Harness& harness, const Transformer& t) {
  for (const auto& [batch, sequence] : Sizes{{1, 17}, {1, 128}, {3, 45}}) {
    harness.AddRepeated(StrCat("Prompt/", t.name, "/batch:", batch, "/sequence:", sequence),
                        TransformerModel(t), TransformerCall(t, batch, sequence));
  }
  for (const auto& [batch, past] : Sizes{{1, 17}, {1, 128}, {1, 768}, {3, 127}}) {
    harness.AddRepeated(StrCat("NextToken/", t.name, "/batch:", batch, "/past:", past),
                        TransformerModel(t), NextTokenCall(t, batch, past));
  }
}

// Every length below `longest`, shuffled.
void AddEncoderStream(Harness& harness, const Transformer& t, int64_t longest) {
  std::vector<Call> calls;
  for (int64_t length = 1; length < longest; ++length) {
    calls.push_back(TransformerCall(t, 1, length));
  }
  property::Random(1).Shuffle(calls);
  harness.AddStream(StrCat("NewLength/", t.name, "/sequence:1-", longest - 1), TransformerModel(t),
                    TransformerCall(t, 1, longest).shape, calls);
}

// The cache grows by a token with each call, as it does in generation.
void AddDecoderStream(Harness& harness, const Transformer& t) {
  constexpr int64_t kFirst = 128;
  constexpr int64_t kEnd = 192;
  std::vector<Call> calls;
  for (int64_t past = kFirst; past < kEnd; ++past) calls.push_back(NextTokenCall(t, 1, past));
  harness.AddStream(StrCat("NewLength/", t.name, "/past:", kFirst, "-", kEnd - 1),
                    TransformerModel(t), NextTokenCall(t, 1, kEnd).shape, calls);
}

void AddMatmuls(Harness& harness) {
  const Sizes weights = {{384, 384},  {384, 1536}, {768, 768},
                         {768, 3072}, {3072, 768}, {257, 1001}};
  for (const auto& [depth, columns] : weights) {
    for (const int64_t rows : {1, 8, 17, 128, 1023}) {
      const Call call = {{{"rows", rows}},
                         {.flops = 2.0 * rows * depth * columns, .limit = Limit::kFmaPeak}};
      harness.AddRepeated(StrCat("Matmul/depth:", depth, "/columns:", columns, Label(call.shape)),
                          MatmulModel(depth, columns), call);
    }
  }
}

void AddAttention(Harness& harness) {
  constexpr int64_t kHeads = 12;
  for (const int64_t head_size : {32, 64}) {
    for (const auto& [batch, sequence] : Sizes{{1, 17}, {1, 128}, {1, 383}, {1, 1024}, {8, 128}}) {
      const int64_t tokens = batch * sequence;
      const Call call = {{{"batch", batch}, {"sequence", sequence}},
                         {.tokens = static_cast<double>(tokens),
                          .flops = AttentionFlops(tokens, sequence, kHeads * head_size),
                          .limit = Limit::kFmaPeak}};
      harness.AddRepeated(StrCat("Attention/head_size:", head_size, Label(call.shape)),
                          AttentionModel(kHeads, head_size), call);
    }
  }
}

// For a kernel that reads each element once and writes one.
void AddRowKernel(Harness& harness, const char* name, Recipe (*model)(int64_t),
                  const std::vector<int64_t>& widths) {
  for (const int64_t columns : widths) {
    const int64_t row_bytes = 2 * columns * sizeof(float);
    const auto add = [&](const char* place, int64_t rows, std::optional<Limit> limit) {
      const Call call = {{{"rows", rows}},
                         {.bytes = static_cast<double>(rows * row_bytes), .limit = limit}};
      harness.AddRepeated(StrCat(name, "/", place, "/columns:", columns, Label(call.shape)),
                          model(columns), call);
    };
    for (const int64_t rows : {17, 128}) add("InCache", rows, std::nullopt);
    add("OutOfCache", OutOfCacheBytes() / row_bytes, Limit::kCopyBandwidth);
  }
}

}  // namespace

void AddSuites(Harness& harness) {
  for (const Transformer& t : {kTinyBert, kMiniLm, kBertBase}) AddEncoder(harness, t);
  for (const Transformer& t : {kTinyBert, kMiniLm, kBertBase}) AddPadding(harness, t);
  for (const Transformer& t : {kTinyGpt2, kGpt2Small, kTinyLlama, kSmolLm2}) AddDecoder(harness, t);

  AddEncoderStream(harness, kTinyBert, 128);
  AddEncoderStream(harness, kMiniLm, 128);
  AddEncoderStream(harness, kBertBase, 64);
  for (const Transformer& t : {kTinyGpt2, kGpt2Small, kSmolLm2}) AddDecoderStream(harness, t);

  AddMatmuls(harness);
  AddAttention(harness);
  AddRowKernel(harness, "Softmax", SoftmaxModel, {128, 383, 1024});
  AddRowKernel(harness, "LayerNorm", LayerNormModel, {384, 768, 1001});
  AddRowKernel(harness, "BiasGelu", BiasGeluModel, {1001, 1536, 3072});

  const Call one_element = {{{"elements", 1}}};
  harness.AddRepeated("Call/ByPosition", OneKernelModel(), one_element, Api::kByPosition);
  harness.AddRepeated("Call/ByName", OneKernelModel(), one_element, Api::kByName);
}

}  // namespace pliant::bench
