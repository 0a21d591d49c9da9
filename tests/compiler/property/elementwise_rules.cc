// Maps, casts and broadcasts. Only exact values reach an op that is not continuous.
#include <cmath>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

struct Smooth {
  const char* op;
  double slope;
  double bound;  // Of the result
};

Value ApplySmooth(GraphBuilder& g, const Smooth& f, const Value& x) {
  const double error = f.slope * x.error + 8 * Roundoff(x.dtype) * f.bound;
  return g.Emit(f.op, {x}, {.dtype = x.dtype, .dims = x.dims, .bound = f.bound, .error = error});
}

// From 1 up.
Value Positive(GraphBuilder& g, const Value& x) {
  return Arithmetic(g, "Add", g.Emit("Abs", {x}, x), g.Scalar(x.dtype, 1));
}

Grown SmoothMap(GraphBuilder& g, const Value& input) {
  Value x = AsFloat(g, input);
  const double b = std::max(x.bound, 1.0);
  if (g.OneIn(5)) return ApplySmooth(g, {"Exp", 7.4, 7.4}, Tame(g, x, 2));
  if (g.OneIn(5)) {
    const auto f = g.Choose<Smooth>({{"Sqrt", 0.5, 4.2}, {"Log", 1, 3}, {"Reciprocal", 1, 1}});
    return ApplySmooth(g, f, Positive(g, x));
  }
  if (g.OneIn(4)) {
    const auto f = g.Choose<Smooth>({{"Sin", 1, 1},
                                     {"Atan", 1, 1.6},
                                     {"Softsign", 1, 1},
                                     {"Elu", 1, b},
                                     {"Softplus", 1, b + 1},
                                     {"HardSwish", 1.5, b}});
    return ApplySmooth(g, f, x);
  }
  return ApplySmooth(
      g, g.Choose<Smooth>({{"Tanh", 1, 1}, {"Erf", 1.2, 1}, {"Sigmoid", 1, 1}, {"Gelu", 1.2, b}}),
      x);
}

Grown PlainMap(GraphBuilder& g, const Value& x) {
  if (x.dtype == DType::kBool) return g.Emit("Not", {x}, x);
  if (ir::IsInteger(x.dtype)) {
    const char* op = ir::IsSignedInteger(x.dtype) ? g.Name({"Neg", "Abs", "Sign", "BitwiseNot"})
                                                  : g.Name({"Sign", "BitwiseNot"});
    return g.Emit(op, {x}, {.dtype = x.dtype, .dims = x.dims});
  }
  if (!x.is_exact() || g.OneIn(2)) return g.Emit(g.Name({"Neg", "Abs", "Relu"}), {x}, x);
  return g.Emit(g.Name({"Floor", "Ceil", "Round", "Sign"}), {x},
                {.dtype = x.dtype, .dims = x.dims, .bound = std::ceil(x.bound)});
}

Grown Binary(GraphBuilder& g, const Value& input) {
  Value x = input;
  Value y = Partner(g, x, x.dtype);
  if (g.OneIn(2)) std::swap(x, y);
  const Dims dims = *BroadcastDims(g, x.dims, y.dims);
  if (x.dtype == DType::kBool) return g.Emit(g.Name({"And", "Or", "Xor"}), {x, y}, BoolOf(dims));
  const Value any = {.dtype = x.dtype, .dims = dims};
  if (ir::IsUnsignedInteger(x.dtype) && g.OneIn(4)) {
    return g.Emit("BitShift", {x, y}, any, {{"direction", g.Name({"LEFT", "RIGHT"})}});
  }
  if (ir::IsInteger(x.dtype) && g.OneIn(4)) {
    return g.Emit(g.Name({"BitwiseAnd", "BitwiseOr", "BitwiseXor"}), {x, y}, any);
  }
  return Arithmetic(g, g.Name({"Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"}), x, y);
}

Grown Divide(GraphBuilder& g, const Value& input) {
  Value x = AsNumber(g, input);
  Value y = Partner(g, x, x.dtype);
  const Dims dims = *BroadcastDims(g, x.dims, y.dims);
  if (ir::IsInteger(x.dtype)) {
    if (!g.OneIn(8)) y = g.Emit("BitwiseOr", {y, g.Scalar(x.dtype, 1)}, y);
    const Value any = {.dtype = x.dtype, .dims = dims};
    return g.OneIn(2) ? g.Emit("Div", {x, y}, any)
                      : g.Emit("Mod", {x, y}, any, {{"fmod", g.Below(2)}});
  }
  x = Tame(g, x);
  y = Positive(g, Tame(g, y));
  Value result = Either(x, y, dims);
  if (result.is_exact() && g.OneIn(4)) return g.Emit("Mod", {x, y}, result, {{"fmod", 1}});
  result.bound = x.bound;
  result.error = x.error + (y.error + 4 * Roundoff(x.dtype)) * std::max(x.bound, 1.0);
  return g.Emit("Div", {x, y}, result);
}

// A bool with the dims of `x`, or dims that they broadcast to.
Grown Compare(GraphBuilder& g, const Value& input) {
  Value x = AsNumber(g, input);
  const Value y = Partner(g, x, x.dtype);
  if (!x.is_exact() || !y.is_exact()) return std::nullopt;
  return g.Emit(g.Name({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}), {x, y},
                BoolOf(*BroadcastDims(g, x.dims, y.dims)));
}

Grown Select(GraphBuilder& g, const Value& x) {
  const Grown compared = g.OneIn(2) ? Compare(g, x) : std::nullopt;
  const Value condition = compared ? *compared : Partner(g, x, DType::kBool);
  const Value y = Partner(g, x, x.dtype);
  const Dims dims = *BroadcastDims(g, condition.dims, x.dims);
  if (!BroadcastDims(g, dims, y.dims)) return std::nullopt;
  return Where(g, condition, x, y);
}

Grown Convert(GraphBuilder& g, const Value& x) {
  const DType dtype = RandomDType(g);
  if (dtype == x.dtype || (!x.is_exact() && !ir::IsFloat(dtype))) return std::nullopt;
  return Cast(g, x, dtype);
}

// Turns a few elements into NaN or an infinity.
Grown Poison(GraphBuilder& g, const Value& x) {
  if (!x.is_exact() || !ir::IsFloat(x.dtype)) return std::nullopt;
  const Value rare = g.Emit("Equal", {x, g.Scalar(x.dtype, 2)}, BoolOf(x.dims));
  const auto special = g.Choose<double>({NAN, kUnbounded, -kUnbounded});
  return Where(g, rare, g.Scalar(x.dtype, special), x);
}

constexpr Rule kRules[] = {{8, SmoothMap}, {4, PlainMap}, {14, Binary}, {3, Divide},
                           {2, Compare},   {4, Select},   {4, Convert}, {1, Poison}};

}  // namespace

llvm::ArrayRef<Rule> ElementwiseRules() { return kRules; }

}  // namespace pliant::property
