// Matrix products, their epilogues, and attention.
#include <cmath>
#include <numeric>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

constexpr DType kF32 = DType::kF32;

Value SplitHeads(GraphBuilder& g, const Value& x, int64_t heads) {
  Dims dims = x.dims;
  dims.back() = {heads};
  dims.push_back({x.dims.back().factor / heads});
  Ints permutation(dims.size());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[x.rank() - 1], permutation[x.rank() - 2]);
  return Transpose(g, Reshape(g, x, dims), permutation);
}

Grown Linear(GraphBuilder& g, const Value& input) {
  Value x = AsTokens(g, input);
  return Epilogue(g, Project(g, x, RandomWidth(g), !x.is_exact() || g.OneIn(4)));
}

Grown SharedOperand(GraphBuilder& g, const Value& input) {
  Value x = AsTokens(g, input);
  const Dim width = RandomWidth(g);
  const auto section = [&] {
    return Epilogue(g, Project(g, x, g.OneIn(3) ? RandomWidth(g) : width, /*sparse=*/true));
  };
  g.Offer(section());
  if (g.OneIn(3)) g.Offer(section());
  return section();
}

Grown DynamicMatmul(GraphBuilder& g, const Value& input) {
  const bool keeps_type = input.dtype != DType::kF16 && input.dtype != DType::kBool && g.OneIn(3);
  Value x = keeps_type ? Tame(g, input) : Cast(g, AsFloat(g, input), kF32);
  if (g.OneIn(4)) x = SwapLastAxes(g, x);
  Value y = x;
  bool transposed = true;
  if (!g.OneIn(4)) {
    Dims dims(x.dims.begin() + g.Between(0, x.rank() - 2), x.dims.end() - 2);
    for (Dim& dim : dims) {
      if (g.OneIn(4)) dim = {};
    }
    const Dim width = g.OneIn(2) ? x.dims[g.Below(x.rank())] : RandomWidth(g);
    transposed = g.OneIn(2);
    dims.insert(dims.end(),
                {transposed ? width : x.dims.back(), transposed ? x.dims.back() : width});
    y = Tame(g, Filled(g, x.dtype, dims, x));
  }
  if (transposed) y = SwapLastAxes(g, y);
  if (x.dtype == kF32 && g.OneIn(4)) y = Arithmetic(g, "Mul", y, g.Scalar(kF32, 0.5));
  const Value product = Averaged(g, Matmul(g, x, y), x.dims.back(), x);
  return x.dtype == kF32 ? Epilogue(g, product) : product;
}

Grown IntegerMatmul(GraphBuilder& g, const Value& from) {
  if (!from.is_exact()) return std::nullopt;
  const Value x = Cast(g, from, g.Choose({DType::kI8, DType::kU8}));
  const DType dtype = g.Choose({DType::kI8, DType::kU8});
  const Dims sizes = {x.dims.back(), RandomWidth(g)};
  const bool constant = sizes[0].is_static() && !g.OneIn(4);
  const Value weights = constant ? g.RandomConstant(dtype, sizes) : Filled(g, dtype, sizes, x);
  const Value zero_point = g.OneIn(2) ? g.RandomConstant(dtype, {sizes[1]}) : Value();
  Dims dims = x.dims;
  dims.back() = sizes[1];
  g.graph().products.push_back(Product({Product(dims), sizes[0]}));
  return g.Emit("MatMulInteger", {x, weights, g.Scalar(x.dtype, g.Choose({0, 3, 127})), zero_point},
                {.dtype = DType::kI32, .dims = dims});
}

// The masks leave the bound and the error of `scores` as they are, as far as a softmax can tell.
Value Masked(GraphBuilder& g, const Value& scores) {
  const int64_t last = scores.rank() - 1;
  Value visible;
  if (g.OneIn(2)) {
    visible = g.Emit("LessOrEqual", {Iota(g, scores, last), Iota(g, scores, last - 1)},
                     BoolOf({scores.dims[last - 1], scores.dims[last]}));
  } else {
    Dims dims(scores.rank());
    dims.front() = scores.dims.front();
    dims.back() = scores.dims.back();
    visible = Filled(g, DType::kBool, dims, scores);
  }
  const Value hidden =
      g.Scalar(kF32, g.OneIn(2) ? -kUnbounded : std::numeric_limits<float>::lowest());
  if (g.OneIn(2)) return g.Emit("Where", {visible, scores, hidden}, scores);
  return g.Emit("Add", {scores, Where(g, visible, g.Scalar(kF32, 0), hidden)}, scores);
}

Value Attend(GraphBuilder& g, Value queries, const Value& keys, const Value& values) {
  const Value scale = g.Scalar(kF32, g.Choose({0.25F, 0.3F}));
  const bool scales_first = g.OneIn(3);
  if (scales_first) queries = Arithmetic(g, "Mul", queries, scale);
  Value scores = Matmul(g, queries, SwapLastAxes(g, keys));
  if (!scales_first) scores = Arithmetic(g, "Mul", scores, scale);
  if (!g.OneIn(3)) scores = Masked(g, scores);
  Value weights = Softmax(g, scores, scores.rank() - 1);
  if (g.OneIn(3)) {
    weights =
        Where(g, g.Emit("IsNaN", {weights}, BoolOf(weights.dims)), g.Scalar(kF32, 0), weights);
  }
  if (g.OneIn(6)) g.Offer(weights);
  // The weights of a row sum to 1, and their error is relative.
  Value result = Matmul(g, weights, values);
  result.bound = values.bound;
  result.error = values.error + (weights.error + SumRoundoff(kF32, weights.dims.back())) *
                                    std::max(values.bound, 1.0);
  return result;
}

Grown Attention(GraphBuilder& g, const Value& input) {
  Value x = Tame(g, AsTokens(g, input), 4);
  if (x.rank() < 2 || x.rank() > 3) return std::nullopt;
  Value memory = x;
  if (g.OneIn(3)) {
    Dims dims = x.dims;
    dims[x.rank() - 2] = g.NewSymbol(Symbol::kFree);
    memory = g.NewInput(kF32, dims).value_or(x);
  }
  if (g.OneIn(3)) return Attend(g, x, memory, Tame(g, Filled(g, kF32, memory.dims, memory)));
  const int64_t heads = g.Between(1, 3);
  const Dim width = {heads * g.Choose<int64_t>({1, 4, 8, 16, 20, 32, 64, 72})};
  const auto project = [&](const Value& from) {
    return SplitHeads(g, Project(g, from, width, /*sparse=*/true), heads);
  };
  const Values parts = {project(x), project(memory), project(memory)};
  const Value attended = Attend(g, parts[0], parts[1], parts[2]);
  x.dims.back() = width;
  return Reshape(g, Transpose(g, attended, x.rank() == 2 ? Ints{1, 0, 2} : Ints{0, 2, 1, 3}),
                 x.dims);
}

constexpr Rule kRules[] = {{5, Linear, 1},
                           {2, SharedOperand, 1},
                           {6, DynamicMatmul, 2},
                           {4, Attention, 1},
                           {2, IntegerMatmul, 1}};

}  // namespace

Value AsTokens(GraphBuilder& g, Value x) {
  x = Cast(g, AsFloat(g, x), kF32);
  if (x.rank() > 1 && x.dims.back().is_static()) return x;
  if (x.rank() > 1 && x.dims[x.rank() - 2].is_static()) return SwapLastAxes(g, x);
  Dims dims = x.dims;
  dims.emplace_back();
  return Arithmetic(g, "Add", Reshape(g, x, dims), g.RandomConstant(kF32, {RandomWidth(g)}));
}

Value Project(GraphBuilder& g, const Value& x, const Dim& width, bool sparse) {
  const int64_t depth = x.dims.back().factor;
  reference::Array weights(x.dtype, {depth, width.factor});
  std::vector<double> column_sums(width.factor);
  for (int64_t i = 0; i < weights.size(); ++i) {
    if (sparse && g.Below(depth) >= 6) continue;
    weights.SetFloat(i, g.Between(-2, 2) / 4.0);
    column_sums[i % width.factor] += std::abs(weights.FloatAt(i));
  }
  // For the bound of a product, each weight counts as the mean of the heaviest column.
  const double mean = std::max(*llvm::max_element(column_sums), 1.0) / depth;
  return Matmul(g, x, g.Constant(weights, mean, 2));
}

Value Epilogue(GraphBuilder& g, Value y) {
  if (!y.dims.back().is_static()) return y;
  if (g.OneIn(2)) y = Arithmetic(g, "Add", y, g.RandomConstant(kF32, {y.dims.back()}));
  const auto heads = g.Choose<int64_t>({2, 3, 4});
  if (y.dims.back().factor % heads == 0 && g.OneIn(2)) {
    y = SplitHeads(g, y, heads);
  } else if (g.OneIn(5)) {
    y = SwapLastAxes(g, y);
  }
  return g.OneIn(3) ? Arithmetic(g, g.Name({"Add", "Mul", "Max"}), y, Partner(g, y, kF32)) : y;
}

Dim RandomWidth(GraphBuilder& g) {
  if (g.OneIn(16)) return {g.Choose<int64_t>({513, 600})};
  return {g.Choose<int64_t>({1, 3, 6, 8, 12, 16, 17, 24, 48, 63, 64, 65, 96, 128, 130})};
}

llvm::ArrayRef<Rule> MatmulRules() { return kRules; }

}  // namespace pliant::property
