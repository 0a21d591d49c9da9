// Values at which arithmetic goes wrong: exact multiples, ties, the ends of each float's range, and
// tensors with no elements.
//
// Most motifs scale a value out to an edge, work on it there, and scale it back. The values between
// are described as if they were not scaled, and no other rule gets to see them.
#include <cmath>
#include <limits>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

// A float that holds quarters up to 2, like an input.
Grown AsQuarters(GraphBuilder& g, const Value& input) {
  if (!input.is_exact() || input.dtype == DType::kBool) return std::nullopt;
  if (ir::IsFloat(input.dtype) && input.bound <= 2 && input.grain <= 2) return input;
  const Value x = AsFloat(g, Wrap(g, input));
  return Arithmetic(g, "Mul", x, g.Scalar(x.dtype, 0.25));
}

Value Scaled(GraphBuilder& g, const char* op, const Value& x, double by) {
  return g.Emit(op, {x, g.Scalar(x.dtype, by)}, x);
}

// For each divisor here, some multiple of it times its reciprocal is not whole in f32 or in f64.
Grown ExactQuotient(GraphBuilder& g, const Value& input) {
  const Grown x = AsQuarters(g, input);
  if (!x) return std::nullopt;
  Value divisor = g.Scalar(x->dtype, g.Choose({41, 47, 49, 55, 61, 98, 107}));
  if (g.OneIn(2)) {
    const Grown offset = AsQuarters(g, Partner(g, *x, x->dtype));
    if (offset) divisor = Arithmetic(g, "Add", divisor, *offset);
  }
  const Value quotient = WithDims(*x, *BroadcastDims(g, x->dims, divisor.dims));
  return g.Emit("Div", {g.Emit("Mul", {*x, divisor}, quotient), divisor}, quotient);
}

// Half of the elements lie exactly between two results.
Grown Tie(GraphBuilder& g, const Value& input) {
  const Grown quarters = AsQuarters(g, input);
  if (!quarters) return std::nullopt;
  const Value x = Cast(g, *quarters, DType::kF32);
  if (g.OneIn(2)) {
    const double step = g.Choose({41, 47, 55});
    return g.Emit("QuantizeLinear",
                  {Scaled(g, "Mul", x, 2 * step), g.Scalar(x.dtype, step), g.Scalar(DType::kI8, 0)},
                  {.dtype = DType::kI8, .dims = x.dims, .bound = 4});
  }
  // From 512 up, an f16 holds halves.
  Value y = Scaled(g, "Add", x, 600);
  for (const DType dtype : {DType::kF16, DType::kF32}) {
    y.dtype = dtype;
    y = g.Emit("Cast", {y}, y, {{"to", static_cast<int64_t>(dtype)}});
  }
  return Scaled(g, "Sub", y, 600);
}

// A square or a sum that passes 65504 between two operators.
Grown PastTheLargestHalf(GraphBuilder& g, const Value& input) {
  const Grown quarters = AsQuarters(g, input);
  if (!quarters) return std::nullopt;
  const Value x = Cast(g, *quarters, DType::kF16);
  Value y = x;
  y.bound = 4;
  if (g.OneIn(2)) {
    const Value large = Scaled(g, "Mul", x, 16384);
    return Scaled(g, "Div", g.Emit("Add", {large, large}, y), 16384);
  }
  const Value large = Scaled(g, "Mul", x, 256);
  y.grain = 4;
  return Scaled(g, "Div", Scaled(g, "Div", g.Emit("Mul", {large, large}, y), 256), 256);
}

// Products and sums of huge or denormal numbers, which are as exact as those of the quarters.
Grown ExtremeProduct(GraphBuilder& g, const Value& input) {
  const Grown quarters = AsQuarters(g, input);
  if (!quarters) return std::nullopt;
  const Value x = Cast(g, *quarters, DType::kF32);
  const Grown weights = AsQuarters(g, Filled(g, x.dtype, {x.dims.back(), {g.Between(1, 17)}}, x));
  if (!weights) return std::nullopt;
  const double scale =
      std::max(g.Choose({0x1p-145, 0x1p-130, 0x1p100}), g.has_denormals ? 0 : 0x1p-100);
  Value y = Matmul(g, Scaled(g, "Mul", x, scale), *weights);
  if (g.OneIn(2)) {
    Dims dims = y.dims;
    dims.back() = {};
    y = g.Emit("ReduceMax", {y, g.List({-1})}, WithDims(y, dims));
  }
  return Scaled(g, "Div", y, scale);
}

// Each function is at most as large as its argument.
Grown ExtremeActivation(GraphBuilder& g, const Value& input) {
  const Grown quarters = AsQuarters(g, input);
  if (!quarters) return std::nullopt;
  Value x = Cast(g, *quarters, DType::kF32);
  const bool huge = g.OneIn(2);
  const double scale = huge ? std::numeric_limits<float>::max() / 2 : 0x1p-100;
  const char* op = huge ? g.Name({"Gelu", "Softplus", "HardSwish", "Mish", "Elu", "LeakyRelu"})
                        : g.Name({"Gelu", "Tanh", "Sin", "Atan", "Softsign", "HardSwish"});
  const Value scaled = Scaled(g, "Mul", x, scale);
  x.error = 32 * Roundoff(x.dtype);
  return Scaled(g, "Div", g.Emit(op, {scaled}, x), scale);
}

// Gives a reduction or a pool a tensor that has no elements, whatever the sizes of the call.
Grown Empty(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  Value none = x;
  none.dims[axis] = g.NewSymbol(Symbol::kDerived, {x.dims[axis]});
  const Value end = g.OneIn(2) ? g.List({0}) : g.ShapeOf({x.dims[axis]}, x);
  none = g.Emit("Slice", {x, end, end, g.List({axis})}, none);
  const llvm::ArrayRef<Rule> rules = g.OneIn(3) ? WindowRules() : ReductionRules();
  const Rule& rule = rules[g.Below(rules.size())];
  return none.rank() < rule.least_rank ? std::nullopt : rule.apply(g, none);
}

constexpr Rule kRules[] = {{4, ExactQuotient},      {2, Tie},
                           {2, PastTheLargestHalf}, {2, ExtremeProduct, 2},
                           {2, ExtremeActivation},  {3, Empty, 1}};

}  // namespace

llvm::ArrayRef<Rule> EdgeRules() { return kRules; }

}  // namespace pliant::property
