// Negation, conjunction and disjunction. Negations are pushed down to the comparisons.
#include <algorithm>
#include <utility>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/prover.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// Implication descends into both conditions at once, so it is kept to small ones.
constexpr int kMaxComparedTreeSize = 64;

bool ComparisonImplies(Scope& scope, Expr a, Expr b) {
  const Expr non_zero = NonZeroOperand(b);
  const bool is_bound = b.kind() == ExprKind::kNonNegative;
  if (!non_zero && !is_bound && !ZeroOperand(b)) return false;
  const Polynomial& q = PolynomialOf(non_zero ? non_zero : b.operands()[0]);
  if (const Expr zero = ZeroOperand(a)) {
    const Polynomial rest = Divide(q, PolynomialOf(zero)).remainder;
    if (non_zero) return ProvesNonZero(scope, rest);
    return is_bound ? ProvesNonNegative(scope, rest) : rest.IsZero();
  }
  if (a.kind() != ExprKind::kNonNegative) return false;
  const Polynomial& p = PolynomialOf(a.operands()[0]);
  if (non_zero) return ProvesNonNegative(scope, q - p - 1) || ProvesNonNegative(scope, -q - p - 1);
  return is_bound && ProvesNonNegative(scope, q - p);
}

// False for conditions that may be undefined, since one of them may guard the other.
bool Implies(Scope& scope, Expr a, Expr b) {
  if (a == b) return true;
  if (!a.node()->total || !b.node()->total || !ShareSymbols(a, b)) return false;
  if (a.node()->tree_size + b.node()->tree_size > kMaxComparedTreeSize) return false;
  const auto from_part = [&](int i) { return Implies(scope, a.operands()[i], b); };
  const auto to_part = [&](int i) { return Implies(scope, a, b.operands()[i]); };
  if (a.kind() == ExprKind::kOr) return from_part(0) && from_part(1);
  if (b.kind() == ExprKind::kAnd) return to_part(0) && to_part(1);
  if (a.kind() == ExprKind::kAnd) return from_part(0) || from_part(1);
  if (b.kind() == ExprKind::kOr) return to_part(0) || to_part(1);
  return ComparisonImplies(scope, a, b);
}

Expr Join(Scope& scope, ExprKind kind, Expr a, Expr b) {
  const bool is_and = kind == ExprKind::kAnd;
  const auto covers = [&](Expr x, Expr y) {
    return is_and ? Implies(scope, x, y) : Implies(scope, y, x);
  };
  std::vector<Expr> kept = Leaves(kind, a);
  std::vector<Expr> added = Leaves(kind, b);
  for (Expr leaf : added) {
    // Negating a junction joins its parts' negations, which would lead back here.
    if (leaf.kind() == ExprKind::kAnd || leaf.kind() == ExprKind::kOr) continue;
    const Expr opposite = MakeNot(scope, leaf);
    if (!IsCondition(opposite)) continue;
    if (std::ranges::any_of(kept, [&](Expr other) { return covers(other, opposite); })) {
      return scope.context.Constant(is_and ? 0 : 1);
    }
  }
  const auto drop_covered = [&](std::vector<Expr>& leaves, const std::vector<Expr>& others) {
    std::erase_if(leaves, [&](Expr leaf) {
      return std::ranges::any_of(others, [&](Expr other) { return covers(other, leaf); });
    });
  };
  drop_covered(added, kept);
  drop_covered(kept, added);
  kept.insert(kept.end(), added.begin(), added.end());
  return SettledChain(kind, std::move(kept), a, b,
                      [&](Expr x, Expr y) { return MakeJunction(scope, kind, x, y); });
}

Expr NegateJunction(Scope& scope, Expr junction) {
  const ExprKind dual = junction.kind() == ExprKind::kAnd ? ExprKind::kOr : ExprKind::kAnd;
  const Expr first = MakeNot(scope, junction.operands()[0]);
  return MakeJunction(scope, dual, first, MakeNot(scope, junction.operands()[1]));
}

}  // namespace

Expr ZeroOperand(Expr condition) {
  const bool matches =
      condition.kind() == ExprKind::kIsZero && !IsCondition(condition.operands()[0]);
  return matches ? condition.operands()[0] : Expr();
}

Expr NonZeroOperand(Expr condition) {
  return condition.kind() == ExprKind::kIsZero ? ZeroOperand(condition.operands()[0]) : Expr();
}

Expr MakeCondition(Scope& scope, Expr expr) {
  if (IsCondition(expr) || expr.Is(0) || expr.Is(1)) return expr;
  const Expr is_zero = MakeIsZero(scope, PolynomialOf(expr));
  return MakeNot(scope, is_zero);
}

Expr MakeNot(Scope& scope, Expr condition) {
  const Expr first = condition.operands().empty() ? Expr() : condition.operands()[0];
  switch (condition.kind()) {
    case ExprKind::kIsZero:
      return IsCondition(first) ? first : Intern(ExprKind::kIsZero, {condition});
    case ExprKind::kNonNegative:
      return MakeNonNegative(scope, -PolynomialOf(first) - 1);
    case ExprKind::kAnd:
    case ExprKind::kOr:
      return scope.Memoize(ExprKind::kIsZero, condition, condition,
                           [&] { return NegateJunction(scope, condition); });
    default:
      return MakeIsZero(scope, PolynomialOf(condition));
  }
}

Expr MakeJunction(Scope& scope, ExprKind kind, Expr a, Expr b) {
  a = MakeCondition(scope, a);
  b = MakeCondition(scope, b);
  if (Precedes(b, a)) std::swap(a, b);
  const int64_t decisive = kind == ExprKind::kAnd ? 0 : 1;
  if (a == b || a.Is(decisive)) return a;
  if (b.constant()) return b.Is(decisive) ? b : a;
  return scope.Memoize(kind, a, b, [&] { return Join(scope, kind, a, b); });
}

}  // namespace pliant::shape
