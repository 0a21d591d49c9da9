// Reductions, scans, sorts, and the motifs that are made of them.
#include <cmath>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

// The last axis is the commonest in models, and the one that stitching cares for.
int64_t RandomAxis(GraphBuilder& g, const Value& x) {
  return g.OneIn(2) ? x.rank() - 1 : g.Below(x.rank());
}

struct Reduction {
  Ints axes;
  bool keeps = true;
  Dims dims;  // Of the result
  Dim count;
};

Reduction RandomReduction(GraphBuilder& g, const Value& x, bool keeps) {
  Reduction reduction = {.keeps = keeps};
  const int64_t surely = x.rank() == 0 ? 0 : RandomAxis(g, x);
  for (auto [axis, dim] : llvm::enumerate(x.dims)) {
    const bool reduced = static_cast<int64_t>(axis) == surely || g.OneIn(4);
    if (!reduced || keeps) reduction.dims.push_back(reduced ? Dim{} : dim);
    if (!reduced) continue;
    reduction.axes.push_back(axis);
    reduction.count = Product({reduction.count, dim});
  }
  return reduction;
}

// An f16 would overflow in a long sum.
Value AsSummand(GraphBuilder& g, const Value& x, const Dim& count) {
  if (!ir::IsFloat(x.dtype)) return AsNumber(g, x);
  const bool widens = x.dtype == DType::kF16 && (!count.is_static() || count.factor > 64);
  return Tame(g, widens ? Cast(g, x, DType::kF32) : x);
}

Value Reduce(GraphBuilder& g, Value x, const Reduction& over) {
  const auto emit = [&](const std::string& op, const Value& result) {
    return g.Emit("Reduce" + op, {x, g.List(over.axes)}, WithDims(result, over.dims),
                  {{"keepdims", over.keeps}});
  };
  if (g.OneIn(3)) {
    Value extreme = x;
    if (!over.count.is_static() && x.dtype != DType::kBool) extreme.bound = kUnbounded;
    return emit(g.Name({"Min", "Max"}), extreme);
  }
  x = AsSummand(g, x, over.count);
  if (ir::IsInteger(x.dtype)) {
    return emit(g.Name({"Sum", "Sum", "Prod", "L1", "SumSquare", "Mean"}), {.dtype = x.dtype});
  }
  const double roundoff = SumRoundoff(x.dtype, over.count) * std::max(x.bound, 1.0);
  if (g.OneIn(4))
    return emit("Mean", {.dtype = x.dtype, .bound = x.bound, .error = x.error + roundoff});
  if (g.OneIn(10)) {
    return emit("LogSumExp",
                {.dtype = x.dtype, .error = x.error + 2 * roundoff + 64 * Roundoff(x.dtype)});
  }
  if (x.is_exact() && g.OneIn(8)) {
    const Value negative = g.Emit("Less", {x, g.Scalar(x.dtype, 0)}, BoolOf(x.dims));
    x = Where(g, negative, g.Scalar(x.dtype, -1), g.Scalar(x.dtype, 1));
    return emit("Prod", x);
  }
  if (g.OneIn(4)) {
    const Value square = {"", x.dtype, {}, x.bound * x.bound, 2 * x.grain, 2 * x.error * x.bound};
    const Value sum = Summed(square, over.count);
    if (!sum.is_exact() || g.OneIn(2)) return Averaged(g, emit("SumSquare", sum), over.count, x);
    const double root = std::sqrt(sum.bound) + 1;
    return emit(g.Name({"L2", "LogSum"}),
                {.dtype = x.dtype, .error = 8 * Roundoff(x.dtype) * (root + 16)});
  }
  return Averaged(g, emit(g.Name({"Sum", "Sum", "L1"}), Summed(x, over.count)), over.count, x);
}

Grown OneReduction(GraphBuilder& g, const Value& x) {
  return Reduce(g, x, RandomReduction(g, x, g.OneIn(2)));
}

Grown SiblingReductions(GraphBuilder& g, const Value& x) {
  const Reduction over = RandomReduction(g, x, g.OneIn(2));
  const Value first = Reduce(g, x, over);
  g.Offer(first);
  return Reduce(g, x, g.OneIn(4) ? RandomReduction(g, x, over.keeps) : over);
}

// A reduction whose result meets its own input again.
Grown Recentre(GraphBuilder& g, const Value& input) {
  Value x = AsNumber(g, input);
  const Value reduced = Reduce(g, x, RandomReduction(g, x, /*keeps=*/true));
  if (g.OneIn(3)) g.Offer(reduced);
  return Arithmetic(g, g.Name({"Sub", "Mul", "Max"}), Cast(g, x, reduced.dtype), reduced);
}

Grown AnySoftmax(GraphBuilder& g, const Value& input) {
  Value x = AsFloat(g, input);
  const int64_t axis = RandomAxis(g, x);
  if (!g.OneIn(5)) return Softmax(g, x, axis);
  Value y = x;
  y.bound = 2 * x.bound + std::log(kMostElements);
  y.error = 2 * x.error + SumRoundoff(x.dtype, x.dims[axis]) + 8 * Roundoff(x.dtype) * y.bound;
  return g.Emit("LogSoftmax", {x}, y, {{"axis", axis}});
}

// An epsilon of 1 keeps a row of equal elements well conditioned.
Grown Normalize(GraphBuilder& g, const Value& input) {
  Value x = Tame(g, Cast(g, AsFloat(g, input), DType::kF32), 4);
  const int64_t axis = g.OneIn(3) ? g.Below(x.rank()) : x.rank() - 1;
  const Dims row(x.dims.begin() + axis, x.dims.end());
  const Value scale = Tame(g, Filled(g, x.dtype, row, x), 2);
  const double b = std::max(x.bound, 1.0);
  Value y = x;
  y.bound = 4 * b + 2;
  y.error = (4 + 4 * b) * (x.error + SumRoundoff(x.dtype, Product(row)) / 2) + 2 * b * scale.error;
  const Attributes attributes = {{"axis", axis}, {"epsilon", 1.0F}};
  if (g.OneIn(4)) return g.Emit("RMSNormalization", {x, scale}, y, attributes);
  Value mean = WithDims(y, {x.dims.begin(), x.dims.begin() + axis});
  mean.dims.resize(x.rank());
  const Values results = g.EmitMany("LayerNormalization", {x, scale, g.RandomConstant(x.dtype, {})},
                                    {y, mean, mean}, attributes);
  if (g.OneIn(4)) g.Offer(results[g.Between(1, 2)]);
  return results.front();
}

Grown ArgExtreme(GraphBuilder& g, const Value& x) {
  if (!x.is_exact()) return std::nullopt;
  const int64_t axis = RandomAxis(g, x);
  const bool keeps = g.OneIn(2);
  Dims dims = x.dims;
  dims[axis] = {};
  if (!keeps) dims.erase(dims.begin() + axis);
  return g.Emit(g.Name({"ArgMax", "ArgMin"}), {AsNumber(g, x)},
                {.dtype = DType::kI64, .dims = dims},
                {{"axis", axis}, {"keepdims", keeps}, {"select_last_index", g.Below(2)}});
}

Grown CumulativeSum(GraphBuilder& g, const Value& input) {
  const int64_t axis = g.Below(input.rank());
  Value x = AsSummand(g, input, input.dims[axis]);
  const Value sums = Summed(x, x.dims[axis]);
  // A scan is not blocked, so its rounding error grows with its length.
  if (!sums.is_exact() && (!x.dims[axis].is_static() || x.dims[axis].factor > 256))
    return std::nullopt;
  return g.Emit("CumSum", {x, g.Scalar(DType::kI64, axis)}, sums,
                {{"exclusive", g.Below(2)}, {"reverse", g.Below(2)}});
}

Grown TopK(GraphBuilder& g, const Value& input) {
  if (!input.is_exact()) return std::nullopt;
  Value x = AsNumber(g, input);
  const int64_t axis = RandomAxis(g, x);
  Value top = x;
  if (!g.OneIn(4))
    top.dims[axis] = {g.Between(1, x.dims[axis].is_static() ? x.dims[axis].factor : 2)};
  const Values results = g.EmitMany("TopK", {x, g.ShapeOf({top.dims[axis]}, x)},
                                    {top, {.dtype = DType::kI64, .dims = top.dims}},
                                    {{"axis", axis}, {"largest", g.Below(2)}});
  if (g.OneIn(2)) g.Offer(results.back());
  return results.front();
}

constexpr Rule kRules[] = {
    {8, OneReduction}, {2, SiblingReductions, 1}, {4, Recentre, 1},      {4, AnySoftmax, 1},
    {3, Normalize, 1}, {2, ArgExtreme, 1},        {2, CumulativeSum, 1}, {1, TopK, 1}};

}  // namespace

llvm::ArrayRef<Rule> ReductionRules() { return kRules; }

}  // namespace pliant::property
