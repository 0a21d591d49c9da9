// The public constructors: each runs its rule in the scope without facts.
#include "shape_analysis/expr.h"

#include <utility>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/prover.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"
#include "shape_analysis/status.h"

namespace pliant::shape {
namespace {

struct Operands {
  Scope& scope;
  Expr a;
  Expr b;
};

Expr Resolve(ExprContext& context, Operand operand) {
  return operand.expr ? operand.expr : context.Constant(operand.constant);
}

Operands Resolve(Operand a, Operand b) {
  PLIANT_CHECK(a.expr || b.expr);
  ExprContext& context = (a.expr ? a.expr : b.expr).context();
  return {PlainScope(context), Resolve(context, a), Resolve(context, b)};
}

// `value`, limited so that its difference from a huge `bound` fits int64 and keeps its sign.
Expr Approach(Expr value, Expr bound) {
  const int64_t limit = bound.constant().value_or(0);
  if (!IsHuge(limit) || value.constant()) return value;
  const Interval range = IntervalOf(PlainScope(value.context()), value);
  if (limit > 0) return range.min < 0 ? Max(value, 0) : value;
  return range.max > 0 ? Min(value, 0) : value;
}

Polynomial Difference(Expr a, Expr b) {
  return PolynomialOf(Approach(a, b)) - PolynomialOf(Approach(b, a));
}

}  // namespace

Expr ExprContext::Sum(absl::Span<const Expr> terms) {
  Polynomial sum;
  for (Expr term : terms) sum = sum + PolynomialOf(term);
  return MakeSum(PlainScope(*this), std::move(sum));
}

Expr ExprContext::Product(absl::Span<const Expr> factors) {
  // Constants that overflow among themselves still give 0 beside a 0.
  for (Expr factor : factors) {
    if (factor.Is(0)) return factor;
  }
  Expr product = Constant(1);
  for (Expr factor : factors) product = product * factor;
  return product;
}

Expr operator+(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  if (x.Is(0) || y.Is(0)) return x.Is(0) ? y : x;
  return scope.Memoize(ExprKind::kAdd, x, y,
                       [&] { return MakeSum(scope, PolynomialOf(x) + PolynomialOf(y)); });
}

Expr operator-(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  return MakeSum(scope, PolynomialOf(x) - PolynomialOf(y));
}

Expr operator*(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  if (x.Is(1) || y.Is(1)) return x.Is(1) ? y : x;
  return scope.Memoize(ExprKind::kMul, x, y, [&] { return MakeProduct(scope, x, y); });
}

Expr operator-(Expr a) { return MakeSum(PlainScope(a.context()), -PolynomialOf(a)); }

Expr FloorDiv(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  return MakeFloorDiv(scope, x, y);
}

Expr CeilDiv(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  if (x.constant() && y.constant() && !y.Is(0)) {
    return MakeSum(scope, -FloorQuotient(-Wide{*x.constant()}, *y.constant()));
  }
  if (x.Is(kInt64Min)) return FloorDiv(x, y) + NotEqual(Mod(x, y), 0);
  if (!IsHuge(y.constant().value_or(0))) {
    if (ProvesNonNegative(scope, PolynomialOf(y))) return FloorDiv(x - 1, y) + 1;
    if (y.constant()) return CeilDiv(-x, -y);
  }
  return -FloorDiv(-x, y);
}

Expr TruncDiv(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  const Expr floor = FloorDiv(x, y);
  if (floor.kind() == ExprKind::kUndefined) return floor;
  const Expr ceiling = CeilDiv(x, y);
  // Either rounding is right for a numerator of 0, and a divisor of 0 gives no value.
  const auto is_non_negative = [&](Expr e) {
    return ProvesNonNegative(scope, -PolynomialOf(e)) ? scope.context.Constant(0) : LessEqual(0, e);
  };
  const Expr x_sign = is_non_negative(x);
  return Select(is_non_negative(y), Select(x_sign, floor, ceiling), Select(x_sign, ceiling, floor));
}

Expr Mod(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  return MakeMod(scope, x, y);
}

Expr Min(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  return MakeExtremum(scope, ExprKind::kMin, x, y);
}

Expr Max(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  return MakeExtremum(scope, ExprKind::kMax, x, y);
}

Expr Broadcast(Expr a, Expr b) { return MakeBroadcast(PlainScope(a.context()), a, b); }

Expr Select(Expr condition, Operand a, Operand b) {
  ExprContext& context = condition.context();
  return MakeSelect(PlainScope(context), condition, Resolve(context, a), Resolve(context, b));
}

Expr Equal(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  if (x.Is(kInt64Min)) return LessEqual(y, x);
  if (y.Is(kInt64Min)) return LessEqual(x, y);
  return MakeIsZero(scope, Difference(x, y));
}

Expr NotEqual(Operand a, Operand b) { return Not(Equal(a, b)); }

Expr Less(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  if (x.Is(kInt64Max) || y.Is(kInt64Min)) return scope.context.Constant(0);
  return MakeNonNegative(scope, Difference(y, x) - 1);
}

Expr LessEqual(Operand a, Operand b) {
  const auto [scope, x, y] = Resolve(a, b);
  if (x.Is(kInt64Min) || y.Is(kInt64Max)) return scope.context.Constant(1);
  return MakeNonNegative(scope, Difference(y, x));
}

Expr And(Expr a, Expr b) { return MakeJunction(PlainScope(a.context()), ExprKind::kAnd, a, b); }
Expr Or(Expr a, Expr b) { return MakeJunction(PlainScope(a.context()), ExprKind::kOr, a, b); }
Expr Not(Expr condition) { return MakeNot(PlainScope(condition.context()), condition); }

}  // namespace pliant::shape
