// Matmuls of quantised and 16-bit operands, in the forms that tools write.
//
// Rounding to an integer would turn a difference in the last bit into a whole step. So only exact
// values are quantised, and a fixed scale is a power of 2, or three times one.
#include <cmath>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

using enum DType;
using reference::Array;

// The weights' scales keep a product within this.
constexpr double kLargestProduct = 8;

Array Generate(DType dtype, const Ints& dims, llvm::function_ref<double(int64_t)> element) {
  Array array(dtype, dims);
  for (int64_t i = 0; i < array.size(); ++i) {
    const double number = element(i);
    if (ir::IsFloat(dtype)) {
      array.SetFloat(i, number);
    } else {
      array.SetInteger(i, static_cast<int64_t>(number));
    }
  }
  return array;
}

// How far an element can be from its zero point.
double SpanOf(DType dtype) { return std::exp2(ir::BitWidth(dtype)) - 1; }

// Over the whole range of the type, with many at its ends, where 16-bit sums would saturate. With
// `reduced` they take one bit less, as quantisers offer for that reason.
Value RandomIntegers(GraphBuilder& g, DType dtype, const Ints& dims, bool reduced = false) {
  const int64_t count = int64_t{1} << (ir::BitWidth(dtype) - (reduced ? 1 : 0));
  const int64_t low = ir::IsSignedInteger(dtype) ? -count / 2 : 0;
  const auto element = [&](int64_t) {
    return low + (g.OneIn(4) ? g.Below(2) * (count - 1) : g.Below(count));
  };
  return g.Constant(Generate(dtype, dims, element), SpanOf(dtype), 0);
}

// Each is one of `multiples` times a power of 2, at which none exceeds `limit`.
Value RandomScales(GraphBuilder& g, DType dtype, const Ints& dims, double limit,
                   std::initializer_list<int> multiples) {
  constexpr int kFinestHalf = 24;
  const int most = std::max(multiples);
  const int grain = std::clamp<int>(std::ceil(std::log2(most / limit)), 0, kFinestHalf);
  const auto element = [&](int64_t) { return std::ldexp(g.Choose(multiples), -grain); };
  return g.Constant(Generate(dtype, dims, element), std::ldexp(most, -grain), grain);
}

// What a weight may reach, for its products with `x` to stay small.
double WeightLimit(const Value& x, int64_t depth) {
  return kLargestProduct / (std::max(x.bound, 1.0) * depth);
}

// Weights that a node computes count among the tensors of a trial, and so must fit its limit.
int64_t WidthFor(GraphBuilder& g, int64_t depth) {
  return std::clamp<int64_t>(kMostElements / depth, 1, RandomWidth(g).factor);
}

// Tokens whose elements are whole numbers from 0 to 7 * `stride`, plus less than `stride`.
Grown AsSteps(GraphBuilder& g, const Value& input, int stride) {
  if (!input.is_exact()) return std::nullopt;
  const Value x = AsTokens(g, input);
  if (!x.is_exact()) return std::nullopt;
  const Array offsets =
      Generate(kF32, {x.dims.back().factor}, [&](int64_t) { return g.Below(stride); });
  return Arithmetic(g, "Add", Arithmetic(g, "Mul", Wrap(g, x), g.Scalar(kF32, stride)),
                    g.Constant(offsets, stride - 1, 0));
}

// Exact and finite tokens of magnitudes up to 8, with 8 significant bits.
Grown AsActivations(GraphBuilder& g, const Value& input) {
  const Grown steps = AsSteps(g, input, 32);
  if (!steps) return std::nullopt;
  Value x = Arithmetic(g, "Sub", *steps, g.Scalar(kF32, g.Choose({0, 77, 128, 255})));
  x.bound = 255;
  return Arithmetic(g, "Mul", x, g.Scalar(kF32, 1.0 / 32));
}

// Up to three products of one left operand, as an attention's projections are.
Value Projections(GraphBuilder& g, llvm::function_ref<Value()> project) {
  const auto finished = [&] {
    const Value y = project();
    return y.dtype == kF32 ? Epilogue(g, y) : y;
  };
  for (int more = g.Choose({0, 0, 0, 1, 2}); more > 0; --more) g.Offer(finished());
  return finished();
}

Grown DynamicallyQuantized(GraphBuilder& g, const Value& input) {
  const Grown x = AsActivations(g, input);
  if (!x) return std::nullopt;
  const Values parts =
      g.EmitMany("DynamicQuantizeLinear", {*x},
                 {{.dtype = kU8, .dims = x->dims}, {.dtype = kF32, .bound = 1}, {.dtype = kU8}});
  const int64_t depth = x->dims.back().factor;
  const DType dtype = g.Choose({kI8, kI8, kU8});
  const bool reduced = g.OneIn(3);
  return Projections(g, [&] {
    const int64_t width = WidthFor(g, depth);
    const Ints each = g.OneIn(2) ? Ints{width} : Ints{};
    const Value weights = RandomIntegers(g, dtype, {depth, width}, reduced);
    const Value zero_points = g.OneIn(2) ? RandomIntegers(g, dtype, each) : Value();
    Value sums = {.dtype = kI32, .dims = ProductOf(g, *x, weights).dims};
    sums = g.Emit("MatMulInteger", {parts[0], weights, parts[2], zero_points}, sums);
    if (g.OneIn(4)) return sums;
    const Value scales = RandomScales(g, kF32, each, WeightLimit(*x, depth) / 255, {1, 2, 3});
    // A dequantised activation may pass the bound by a step. The sums are exact, so all the error
    // is that of a cast and two products.
    const double bound = 2 * kLargestProduct;
    return g.Emit(
        "Mul", {Cast(g, sums, kF32), g.Emit("Mul", {parts[1], scales}, scales)},
        {.dtype = kF32, .dims = sums.dims, .bound = bound, .error = 6 * Roundoff(kF32) * bound});
  });
}

// QuantizeLinear and then DequantizeLinear, for the whole of an exact and finite tensor. Its
// largest elements saturate, and a step of a power of 2 leaves many at ties.
Value Requantized(GraphBuilder& g, const Value& x, double range) {
  const DType dtype = g.Choose({kU8, kU8, kI8});
  const Value scale = RandomScales(g, kF32, {}, 2 * range / 255, {1});
  const Value zero_point = RandomIntegers(g, dtype, {});
  const Value steps =
      g.Emit("QuantizeLinear", {x, scale, zero_point}, {.dtype = dtype, .dims = x.dims});
  return g.Emit("DequantizeLinear", {steps, scale, zero_point},
                {.dtype = kF32, .dims = x.dims, .bound = 255 * scale.bound, .grain = scale.grain});
}

struct Granularity {
  std::optional<int64_t> axis;  // Along which the scales vary
  int64_t block = 0;
};

// A DequantizeLinear of constants, as f32 of magnitudes up to `limit`.
Value Dequantized(GraphBuilder& g, DType dtype, const Ints& dims, Granularity how, double limit) {
  Ints each = how.block > 0 ? dims : how.axis ? Ints{dims[*how.axis]} : Ints{};
  if (how.block > 0) each[*how.axis] = llvm::divideCeilSigned(dims[*how.axis], how.block);
  const Value values = RandomIntegers(g, dtype, dims, g.OneIn(4));
  const DType real = g.OneIn(5) ? kF16 : kF32;
  const Value scales = g.OneIn(2) ? RandomScales(g, real, each, limit / SpanOf(dtype), {1, 2})
                                  : RandomScales(g, real, each, limit / SpanOf(dtype), {-1, 2, 3});
  const Value zero_points = g.OneIn(2) ? RandomIntegers(g, dtype, each) : Value();
  const Value weights = {.dtype = real,
                         .dims = values.dims,
                         .bound = SpanOf(dtype) * scales.bound,
                         .grain = scales.grain};
  return Cast(g,
              g.Emit("DequantizeLinear", {values, scales, zero_points}, weights,
                     {{"axis", how.axis.value_or(0)}, {"block_size", how.block}}),
              kF32);
}

// `how` speaks of the matrix as it is multiplied. The file may hold its transpose.
Value TimesDequantized(GraphBuilder& g, const Value& x, DType dtype, Granularity how) {
  const int64_t depth = x.dims.back().factor;
  const int64_t width = WidthFor(g, depth);
  const double limit = WeightLimit(x, depth);
  if (!g.OneIn(3)) return Matmul(g, x, Dequantized(g, dtype, {depth, width}, how, limit));
  if (how.axis) how.axis = 1 - *how.axis;
  return Matmul(g, x, SwapLastAxes(g, Dequantized(g, dtype, {width, depth}, how, limit)));
}

// A sum of random terms is far below its bound, so a narrow range keeps it from rounding to 0.
Value PerhapsRequantized(GraphBuilder& g, const Value& y) {
  return y.is_exact() && g.OneIn(2) ? Requantized(g, y, y.bound / 16) : y;
}

Grown StaticallyQuantized(GraphBuilder& g, const Value& input) {
  const Grown activations = AsActivations(g, input);
  if (!activations) return std::nullopt;
  const Value x = Requantized(g, *activations, activations->bound);
  const DType dtype = g.Choose({kI8, kI8, kU8});
  return Projections(g, [&] {
    if (x.rank() == 2 && g.OneIn(6)) return Matmul(g, x, SwapLastAxes(g, x));
    return PerhapsRequantized(
        g, TimesDequantized(g, x, dtype, g.OneIn(3) ? Granularity() : Granularity{1}));
  });
}

// The padding must count as the zero point.
Grown QuantizedConvolution(GraphBuilder& g, const Value& input) {
  Grown x = AsActivations(g, input);
  if (!x || x->rank() > 4) return std::nullopt;
  if (x->rank() == 2) x = Reshape(g, *x, {{}, x->dims[0], x->dims[1]});
  x = Transpose(g, *x, x->rank() == 3 ? Ints{0, 2, 1} : Ints{0, 3, 1, 2});
  x = Requantized(g, *x, x->bound);
  Ints dims = {0, x->dims[1].factor};
  Ints pads;
  int64_t depth = dims[1];
  for (int64_t axis = 2; axis < x->rank(); ++axis) {
    depth *= dims.emplace_back(g.Choose({1, 3}));
    pads.push_back(dims.back() / 2);
  }
  llvm::append_range(pads, Ints(pads));
  dims[0] = WidthFor(g, depth);
  const Value weights =
      Dequantized(g, g.Choose({kI8, kI8, kU8}), dims, g.OneIn(3) ? Granularity() : Granularity{0},
                  WeightLimit(*x, depth));
  Value term = {.dtype = kF32,
                .dims = x->dims,
                .bound = x->bound * weights.bound,
                .grain = x->grain + weights.grain};
  term.dims[1] = {dims[0]};
  g.graph().products.push_back(Product({Product(term.dims), {depth}}));
  return PerhapsRequantized(g,
                            g.Emit("Conv", {*x, weights}, Summed(term, {depth}), {{"pads", pads}}));
}

// Only the weights are quantised, so the left operand need not be exact.
Grown QuantizedWeights(GraphBuilder& g, const Value& input) {
  const Value x = AsTokens(g, input);
  const DType dtype = g.Choose({kI4, kU4, kI8, kU8});
  Granularity how = {g.OneIn(5) ? 1 : 0, g.Choose({16, 16, 32, 32, 48, 128, 5})};
  if (g.OneIn(4)) how = {g.OneIn(5) ? 0 : 1};
  return Projections(g, [&] { return TimesDequantized(g, x, dtype, how); });
}

// Tokens that stay as they are when each `block` of a row, or each aligned 16 elements within one,
// is rounded to 8 bits or to bf16: every such part reaches 127 of its steps, and has whole steps.
Grown AsWholeBlocks(GraphBuilder& g, const Value& input, int64_t block) {
  const Grown steps = AsSteps(g, input, 31);
  if (!steps) return std::nullopt;
  const int64_t depth = steps->dims.back().factor;
  const Array is_peak = Generate(kBool, {depth}, [](int64_t k) { return k % 16 == 0; });
  Value x = Where(g, g.Constant(is_peak, 1, 0), g.Scalar(kF32, g.Choose({127, -127})),
                  Arithmetic(g, "Sub", *steps, g.Scalar(kF32, g.Between(120, 127))));
  x.bound = 127;
  double step = 0;
  const Array sizes = Generate(kF32, {depth}, [&](int64_t k) {
    if (k % block == 0) step = g.Choose({1, 2}) / 32.0;
    return step;
  });
  return Arithmetic(g, "Mul", x, g.Constant(sizes, 2 / 32.0, 5));
}

Grown NBits(GraphBuilder& g, const Value& input) {
  const auto level = g.Choose<int64_t>({0, 4, 4});
  const auto bits = g.Choose<int64_t>({4, 4, 8});
  const auto block = g.Choose<int64_t>({16, 32, 32, 64, 128});
  const Grown tokens = level == 4 ? AsWholeBlocks(g, input, block) : AsTokens(g, input);
  if (!tokens) return std::nullopt;
  const Value x = Cast(g, *tokens, level == 4 && g.OneIn(6) ? kF16 : kF32);
  const int64_t depth = x.dims.back().factor;
  const int64_t blocks = llvm::divideCeilSigned(depth, block);
  const double span = std::exp2(bits) - 1;
  const bool has_zero_points = g.OneIn(2);
  return Projections(g, [&] {
    const int64_t width = WidthFor(g, depth);
    // What lies past the end of a short block is random too.
    const Value bytes = RandomIntegers(g, kU8, {width, blocks, block * bits / 8});
    const Value scales =
        RandomScales(g, x.dtype, {width, blocks}, WeightLimit(x, depth) / span, {1, -1, 2});
    const Value zero_points =
        has_zero_points ? RandomIntegers(g, kU8, {width, llvm::divideCeilSigned(blocks * bits, 8)})
                        : Value();
    const Value weights = {.dtype = x.dtype,
                           .dims = {{depth}, {width}},
                           .bound = span * scales.bound,
                           .grain = scales.grain};
    return g.Emit("com.microsoft.MatMulNBits", {x, bytes, scales, zero_points},
                  ProductOf(g, x, weights),
                  {{"K", depth},
                   {"N", width},
                   {"bits", bits},
                   {"block_size", block},
                   {"accuracy_level", level}});
  });
}

// Weights that use every bit of their type, and are cast to f32.
Grown HalfWeights(GraphBuilder& g, const Value& input) {
  const Value x = AsTokens(g, input);
  const int64_t depth = x.dims.back().factor;
  const DType dtype = g.Choose({kF16, kBF16});
  const auto most = static_cast<int64_t>(1 / Roundoff(dtype)) - 1;
  return Projections(g, [&] {
    const Value unit = RandomScales(g, kF32, {}, WeightLimit(x, depth) / most, {1});
    const Array weights = Generate(dtype, {depth, WidthFor(g, depth)},
                                   [&](int64_t) { return g.Between(-most, most) * unit.bound; });
    return Matmul(g, x, Cast(g, g.Constant(weights, most * unit.bound, unit.grain), kF32));
  });
}

// Both operands have 16 bits. They are so small that most results are exact in that type.
Grown HalfMatmul(GraphBuilder& g, const Value& input) {
  const Grown steps = AsSteps(g, input, 1);
  if (!steps) return std::nullopt;
  const Value x = Cast(g, *steps, g.Choose({kF16, kF16, kBF16}));
  return Projections(g, [&] {
    const bool is_square = x.dtype == kF16 && g.OneIn(4);
    const Value y = is_square ? Matmul(g, x, SwapLastAxes(g, x))
                              : Project(g, x, RandomWidth(g), /*sparse=*/true);
    return x.dtype == kBF16 || g.OneIn(2) ? Cast(g, y, kF32) : y;
  });
}

constexpr Rule kRules[] = {{2, DynamicallyQuantized, 1},
                           {2, StaticallyQuantized, 1},
                           {1, QuantizedConvolution, 1},
                           {2, QuantizedWeights, 1},
                           {3, NBits, 1},
                           {1, HalfWeights, 1},
                           {1, HalfMatmul, 1}};

}  // namespace

llvm::ArrayRef<Rule> NarrowMatmulRules() { return kRules; }

}  // namespace pliant::property
