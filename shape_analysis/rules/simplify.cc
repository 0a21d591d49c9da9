// Rebuilds expressions bottom-up, applying the facts of a scope at each node.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"
#include "shape_analysis/status.h"

namespace pliant::shape {
namespace {

// Every step keeps the value, so stopping early is always safe.
constexpr int kMaxRounds = 24;
constexpr int kMaxFactsApplied = 128;

Expr RebuildPolynomial(Scope& scope, Expr expr, absl::FunctionRef<Expr(Expr)> map) {
  Polynomial mapped = MapAtoms(PolynomialOf(expr), map);
  if (mapped.valid()) return MakeSum(scope, std::move(mapped));
  Polynomial sum;
  for (const Term& term : PolynomialOf(expr).terms()) {
    Expr product = scope.context.Constant(1);
    for (Expr atom : term.atoms) product = MakeProduct(scope, product, map(atom));
    const Expr coefficient = ToExpr(scope.context, term.coefficient);
    sum = sum + PolynomialOf(MakeProduct(scope, product, coefficient));
  }
  return MakeSum(scope, std::move(sum));
}

// A comparison has a value even where the difference that it tests overflows.
Polynomial MapCompared(Expr difference, absl::FunctionRef<Expr(Expr)> map) {
  const Polynomial& mapped = PolynomialOf(map(difference));
  return mapped.valid() ? mapped : MapAtoms(PolynomialOf(difference), map);
}

std::optional<bool> KnownTruth(const Scope& scope, Expr condition) {
  if (auto known = scope.truths.find(condition); known != scope.truths.end()) return known->second;
  if (condition.kind() != ExprKind::kOr || scope.disjunctions.empty()) return std::nullopt;
  const std::vector<Expr> leaves = Leaves(ExprKind::kOr, condition);
  for (Expr known : scope.disjunctions) {
    if (std::ranges::includes(leaves, Leaves(ExprKind::kOr, known), Precedes)) return true;
  }
  return std::nullopt;
}

// d*(x // d) is x where d divides x.
std::optional<Polynomial> UndoExactDivision(Scope& scope, const Polynomial& p, Expr quotient) {
  const Expr x = quotient.operands()[0];
  const Expr d = quotient.operands()[1];
  const Polynomial q = Polynomial::Atom(quotient);
  const Polynomial factor = Divide(p, q).quotient;
  const Polynomial count = ExtractMultiples(factor, PolynomialOf(d)).quotient;
  const Wide common = d.constant() ? Gcd(factor.CommonFactor().coefficient, *d.constant()) : 1;
  if (count.IsZero() && common == 1) return std::nullopt;
  if (!Simplify(scope, MakeMod(scope, x, d)).Is(0)) return std::nullopt;
  if (!count.IsZero()) return p + count * (PolynomialOf(x) - PolynomialOf(d) * q);
  const Expr coarser = MakeFloorDiv(scope, x, ToExpr(scope.context, *d.constant() / common));
  return p - factor * q + Divide(factor, common).quotient * PolynomialOf(coarser);
}

// With b*s == t, which turns b*s into t, t // s is still b.
Expr DivideThroughRewrites(Scope& scope, Expr division) {
  const Polynomial& numerator = PolynomialOf(division.operands()[0]);
  for (const Rewrite& rewrite : scope.rewrites) {
    if (rewrite.pattern.atoms.size() < 2) continue;
    const std::optional<Polynomial> count = DivideExactly(numerator, rewrite.replacement);
    if (!count) continue;
    const Polynomial restored = *count * Polynomial(rewrite.pattern);
    if (const auto quotient = DivideExactly(restored, PolynomialOf(division.operands()[1]))) {
      return MakeSum(scope, division.kind() == ExprKind::kMod ? 0 : *quotient);
    }
  }
  return division;
}

// One use of a fact at the top of `expr`.
Expr ApplyFacts(Scope& scope, Expr expr) {
  // A condition stays a condition, so no rewrite replaces it by a number that equals it.
  if (IsCondition(expr)) {
    const std::optional<bool> truth = KnownTruth(scope, expr);
    return truth ? scope.context.Constant(*truth ? 1 : 0) : expr;
  }
  const Polynomial& p = PolynomialOf(expr);
  for (const Rewrite& rewrite : scope.rewrites) {
    const Division parts = Divide(p, Polynomial(rewrite.pattern));
    if (parts.quotient.IsZero()) continue;
    const Polynomial rewritten = parts.quotient * rewrite.replacement + parts.remainder;
    if (rewritten.valid()) return MakeSum(scope, rewritten);
  }
  if (expr.kind() == ExprKind::kFloorDiv || expr.kind() == ExprKind::kMod) {
    return DivideThroughRewrites(scope, expr);
  }
  if (!p.Has(ExprKind::kFloorDiv)) return expr;
  for (Expr atom : p.Atoms()) {
    if (atom.kind() != ExprKind::kFloorDiv || IsGroup(atom)) continue;
    const std::optional<Polynomial> undone = UndoExactDivision(scope, p, atom);
    if (undone && undone->valid()) return MakeSum(scope, *undone);
  }
  return expr;
}

Expr SimplifyOnce(Scope& scope, Expr expr) {
  if (expr.kind() == ExprKind::kSymbol) {
    if (!scope.replacements) return expr;
    const auto replaced = scope.replacements->find(expr);
    return replaced == scope.replacements->end() ? expr : Simplify(scope, replaced->second);
  }
  if (IsCondition(expr)) {
    if (const Expr known = ApplyFacts(scope, expr); known != expr) return known;
  }
  const Expr rebuilt = Rebuild(scope, expr, [&](Expr part) { return Simplify(scope, part); });
  // Rewrites go down an order, but the rules that then normalise their results may go back up.
  if (rebuilt != expr || scope.facts_applied >= kMaxFactsApplied) return rebuilt;
  const Expr result = ApplyFacts(scope, expr);
  if (result != expr) ++scope.facts_applied;
  return result;
}

}  // namespace

Expr Rebuild(Scope& scope, Expr expr, absl::FunctionRef<Expr(Expr)> map) {
  const ExprKind kind = expr.kind();
  const absl::Span<const Expr> operands = expr.operands();
  if (kind == ExprKind::kAdd || kind == ExprKind::kMul) return RebuildPolynomial(scope, expr, map);
  if (kind == ExprKind::kNonNegative) return MakeNonNegative(scope, MapCompared(operands[0], map));
  if (kind == ExprKind::kIsZero) {
    return IsCondition(operands[0]) ? MakeNot(scope, map(operands[0]))
                                    : MakeIsZero(scope, MapCompared(operands[0], map));
  }
  const Expr a = map(operands[0]);
  const Expr b = map(operands[1]);
  switch (kind) {
    case ExprKind::kFloorDiv:
      return IsGroup(expr) && a == operands[0] ? expr : MakeFloorDiv(scope, a, b);
    case ExprKind::kMod:
      return MakeMod(scope, a, b);
    case ExprKind::kMin:
    case ExprKind::kMax:
      return MakeExtremum(scope, kind, a, b);
    case ExprKind::kBroadcast:
      return MakeBroadcast(scope, a, b);
    case ExprKind::kSelect:
      return MakeSelect(scope, a, b, map(operands[2]));
    case ExprKind::kAnd:
    case ExprKind::kOr:
      return MakeJunction(scope, kind, a, b);
    default:
      PLIANT_BUG("an expression without operands cannot be rebuilt");
  }
}

Expr Simplify(Scope& scope, Expr expr) {
  if (&scope == &PlainScope(scope.context)) return expr;
  if (expr.constant() || expr.kind() == ExprKind::kUndefined) return expr;
  // A rule that leads back to `expr` finds it unchanged.
  const auto [cached, is_new] = scope.simplified.try_emplace(expr, expr);
  if (!is_new) return cached->second;
  if (scope.simplify_nesting++ == 0) scope.facts_applied = 0;
  Expr result = SimplifyOnce(scope, expr);
  // Groups open and close differently in every round, so they would never settle.
  if (result != expr && !result.node()->has_group && scope.simplify_rounds < kMaxRounds) {
    ++scope.simplify_rounds;
    result = Simplify(scope, result);
    --scope.simplify_rounds;
  }
  --scope.simplify_nesting;
  return scope.simplified[expr] = result;
}

}  // namespace pliant::shape
