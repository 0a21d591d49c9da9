#include "shape_analysis/domains/intervals.h"

#include <algorithm>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/algebra/remainders.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

Wide Saturate(Wide value) { return std::clamp(value, -kInfinity, kInfinity); }

Interval Hull(Interval a, Interval b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }
Interval Negate(Interval a) { return {-a.max, -a.min}; }

Interval Add(Interval a, Interval b) {
  return {a.min == -kInfinity || b.min == -kInfinity ? -kInfinity : Saturate(a.min + b.min),
          a.max == kInfinity || b.max == kInfinity ? kInfinity : Saturate(a.max + b.max)};
}

Interval Multiply(Interval a, Interval b) {
  const auto [min, max] = std::minmax({SaturatingMul(a.min, b.min), SaturatingMul(a.min, b.max),
                                       SaturatingMul(a.max, b.min), SaturatingMul(a.max, b.max)});
  return {min, max};
}

// `b` is at least 1.
Interval DivideByPositive(Interval a, Interval b) {
  const auto by_greatest = [&](Wide value) {
    if (b.max == kInfinity) return Wide{value < 0 ? -1 : 0};
    return FloorQuotient(value, b.max);
  };
  Interval result;
  if (a.min != -kInfinity)
    result.min = a.min < 0 ? FloorQuotient(a.min, b.min) : by_greatest(a.min);
  if (a.max != kInfinity) result.max = a.max < 0 ? by_greatest(a.max) : FloorQuotient(a.max, b.min);
  return result;
}

// `b` is at least 1.
Interval ModByPositive(Interval a, Interval b) {
  const Wide max = b.max == kInfinity ? kInfinity : b.max - 1;
  return {0, a.min >= 0 ? std::min(max, a.max) : max};
}

// Takes positive and negative divisors apart, since a divisor of 0 gives no value.
Interval OfDivision(ExprKind kind, Interval a, Interval b) {
  const auto by_positive = kind == ExprKind::kMod ? ModByPositive : DivideByPositive;
  std::optional<Interval> result;
  if (b.max >= 1) result = by_positive(a, {std::max<Wide>(b.min, 1), b.max});
  if (b.min <= -1) {
    Interval part = by_positive(Negate(a), {std::max<Wide>(-b.max, 1), -b.min});
    if (kind == ExprKind::kMod) part = Negate(part);
    result = result ? Hull(*result, part) : part;
  }
  return result.value_or(Interval());
}

Interval OfSymbol(Scope& scope, Expr symbol) {
  if (!IsIndex(symbol)) {
    return {symbol.symbol_kind() == SymbolKind::kDim ? 0 : kInt64Min, kInt64Max};
  }
  const Wide extent = IntervalOf(scope, Simplify(scope, symbol.extent())).max;
  return {0, std::clamp<Wide>(extent, 1, kInt64Max) - 1};
}

Interval OfStructure(Scope& scope, Expr expr) {
  if (IsCondition(expr)) return {0, 1};
  const auto operand = [&](int i) { return IntervalOf(scope, expr.operands()[i]); };
  switch (expr.kind()) {
    case ExprKind::kSymbol:
      return OfSymbol(scope, expr);
    case ExprKind::kAdd:
    case ExprKind::kMul:
      return IntervalOf(scope, PolynomialOf(expr));
    case ExprKind::kFloorDiv:
    case ExprKind::kMod:
      return OfDivision(expr.kind(), operand(0), operand(1));
    case ExprKind::kMin:
      return {std::min(operand(0).min, operand(1).min), std::min(operand(0).max, operand(1).max)};
    case ExprKind::kMax:
      return {std::max(operand(0).min, operand(1).min), std::max(operand(0).max, operand(1).max)};
    case ExprKind::kBroadcast:
      return Hull(operand(0), operand(1));
    case ExprKind::kSelect:
      return Hull(operand(1), operand(2));
    default:
      return {};
  }
}

Interval OfTerms(Scope& scope, const Polynomial& p) {
  return SumOfTerms(p, [&](Expr atom) { return IntervalOf(scope, atom); });
}

// Writes `p` as k*fact + rest: the sign of k makes `rest` a bound on one side.
Interval ByInequality(Scope& scope, const Polynomial& p, const Polynomial& fact) {
  Interval result;
  for (const Term& known : fact.terms()) {
    for (const Term& term : p.terms()) {
      if (term.atoms.empty() || term.atoms != known.atoms) continue;
      const Wide scale = Abs(known.coefficient);
      const Wide k = known.coefficient < 0 ? -term.coefficient : term.coefficient;
      const Interval rest = OfTerms(scope, p * scale - fact * k);
      if (k > 0 && rest.min != -kInfinity) {
        result.min = std::max(result.min, -FloorQuotient(-rest.min, scale));
      } else if (k < 0 && rest.max != kInfinity) {
        result.max = std::min(result.max, FloorQuotient(rest.max, scale));
      }
    }
  }
  return result;
}

}  // namespace

// Disjoint intervals describe a value that is never defined, of which anything may be said.
Interval Intersect(Interval a, Interval b) {
  const Interval both{std::max(a.min, b.min), std::min(a.max, b.max)};
  return both.min <= both.max ? both : a;
}

Interval SumOfTerms(const Polynomial& p, absl::FunctionRef<Interval(Expr)> interval_of_atom) {
  if (!p.valid()) return {};
  Interval sum{0, 0};
  for (const Term& term : p.terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (Expr atom : term.atoms) product = Multiply(product, interval_of_atom(atom));
    sum = Add(sum, product);
  }
  return sum;
}

Interval IntervalOf(Scope& scope, const Polynomial& p) {
  Interval result = OfTerms(scope, p);
  if (p.size() > 1 && p.Has(ExprKind::kFloorDiv)) {
    result = Intersect(result, OfTerms(scope, ExposeRemainders(scope, p)));
  }
  for (const Polynomial& fact : scope.inequalities) {
    result = Intersect(result, ByInequality(scope, p, fact));
  }
  return result;
}

Interval IntervalOf(Scope& scope, Expr expr) {
  if (const std::optional<int64_t> value = expr.constant()) return {*value, *value};
  // An inequality may lead back to `expr`, which is then unbounded.
  const auto [cached, is_new] = scope.intervals.try_emplace(expr);
  if (!is_new) return cached->second;
  Interval result = OfStructure(scope, expr);
  if (auto known = scope.atom_ranges.find(expr); known != scope.atom_ranges.end()) {
    result = Intersect(result, known->second);
  }
  if (expr.kind() == ExprKind::kSymbol && !scope.inequalities.empty()) {
    scope.intervals[expr] = result;
    result = IntervalOf(scope, PolynomialOf(expr));
  }
  return scope.intervals[expr] = result;
}

}  // namespace pliant::shape
