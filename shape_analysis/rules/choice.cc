// Operations whose value is one of their operands: min, max, broadcast and select.
#include <algorithm>
#include <utility>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/prover.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

bool IsUndefined(Expr expr) { return expr.kind() == ExprKind::kUndefined; }

// Whether the min or max of `a` and `b` is provably `a`.
bool Wins(Scope& scope, ExprKind kind, Expr a, Expr b) {
  if (a == b) return true;
  if (kind == ExprKind::kMax) std::swap(a, b);
  return a.Is(kInt64Min) || b.Is(kInt64Max) ||
         ProvesNonNegative(scope, PolynomialOf(b) - PolynomialOf(a));
}

// `select(p == 0, a, b)` is `b` if the two agree where p is 0.
bool AgreeAtZero(Expr p, Expr a, Expr b) {
  return b.node()->total &&
         DivideExactly(PolynomialOf(a) - PolynomialOf(b), PolynomialOf(p)).has_value();
}

// `select(p >= 0, a, b)` as a min or max, or null.
Expr AsExtremum(Scope& scope, const Polynomial& p, Expr a, Expr b) {
  const Polynomial gap = PolynomialOf(a) - PolynomialOf(b);
  if ((gap - p).IsZero() || (gap - p).constant() == 1) {
    return MakeExtremum(scope, ExprKind::kMax, a, b);
  }
  if ((gap + p).IsZero() || (gap + p).constant() == -1) {
    return MakeExtremum(scope, ExprKind::kMin, a, b);
  }
  return {};
}

// A select between truth values, one of them constant, as a condition. Otherwise null.
Expr AsCondition(Scope& scope, Expr condition, Expr a, Expr b) {
  const auto is_truth = [](Expr e) { return e.Is(0) || e.Is(1) || IsCondition(e); };
  if (!is_truth(a) || !is_truth(b)) return {};
  if (a.Is(1)) return MakeJunction(scope, ExprKind::kOr, condition, b);
  if (b.Is(0)) return MakeJunction(scope, ExprKind::kAnd, condition, a);
  if (a.Is(0)) return MakeJunction(scope, ExprKind::kAnd, MakeNot(scope, condition), b);
  if (b.Is(1)) return MakeJunction(scope, ExprKind::kOr, MakeNot(scope, condition), a);
  return {};
}

}  // namespace

Expr MakeExtremum(Scope& scope, ExprKind kind, Expr a, Expr b) {
  if (IsUndefined(a) || IsUndefined(b)) return scope.context.Undefined();
  if (Precedes(b, a)) std::swap(a, b);
  return scope.Memoize(kind, a, b, [&] {
    if (Wins(scope, kind, b, a)) return b;
    if (Wins(scope, kind, a, b)) return a;
    std::vector<Expr> kept = Leaves(kind, a);
    std::vector<Expr> added = Leaves(kind, b);
    if (kept.size() + added.size() > 2) {
      const auto drop_losers = [&](std::vector<Expr>& leaves, const std::vector<Expr>& rivals) {
        std::erase_if(leaves, [&](Expr leaf) {
          return std::ranges::any_of(rivals, [&](Expr e) { return Wins(scope, kind, e, leaf); });
        });
      };
      drop_losers(added, kept);
      drop_losers(kept, added);
    }
    kept.insert(kept.end(), added.begin(), added.end());
    return SettledChain(kind, std::move(kept), a, b,
                        [&](Expr x, Expr y) { return MakeExtremum(scope, kind, x, y); });
  });
}

Expr MakeBroadcast(Scope& scope, Expr a, Expr b) {
  if (IsUndefined(a) || IsUndefined(b)) return scope.context.Undefined();
  if (a == b || b.Is(1)) return a;
  if (a.Is(1)) return b;
  if (a.constant()) return a;
  if (b.constant()) return b;
  if (Precedes(b, a)) std::swap(a, b);
  return scope.Memoize(ExprKind::kBroadcast, a, b, [&] {
    std::vector<Expr> leaves = Leaves(ExprKind::kBroadcast, a);
    for (Expr leaf : Leaves(ExprKind::kBroadcast, b)) leaves.push_back(leaf);
    for (Expr leaf : leaves) {
      if (Simplify(scope, MakeIsZero(scope, PolynomialOf(leaf) - 1)).Is(0)) return leaf;
    }
    return Chain(ExprKind::kBroadcast, std::move(leaves));
  });
}

Expr MakeSelect(Scope& scope, Expr condition, Expr a, Expr b) {
  condition = MakeCondition(scope, condition);
  if (IsUndefined(condition)) return condition;
  if (condition.constant()) return condition.Is(1) ? a : b;
  // Of a comparison and its negation, one is canonical. It is the one that negates no operand
  // where possible, so that `x < 0` is defined for every x.
  const bool negative = condition.kind() == ExprKind::kNonNegative &&
                        PolynomialOf(condition.operands()[0]).LeadsNegative();
  if (negative || NonZeroOperand(condition)) {
    condition = MakeNot(scope, condition);
    if (condition.constant()) return condition.Is(1) ? b : a;
    std::swap(a, b);
  }
  if (a.kind() == ExprKind::kSelect && a.operands()[0] == condition) a = a.operands()[1];
  if (b.kind() == ExprKind::kSelect && b.operands()[0] == condition) b = b.operands()[2];
  if (a == b) return a;
  if (const Expr truth = AsCondition(scope, condition, a, b)) return truth;
  const Expr tested = condition.operands()[0];
  if (condition.kind() == ExprKind::kIsZero && AgreeAtZero(tested, a, b)) return b;
  if (condition.kind() == ExprKind::kNonNegative) {
    if (const Expr extremum = AsExtremum(scope, PolynomialOf(tested), a, b)) return extremum;
  }
  return Intern(ExprKind::kSelect, {condition, a, b});
}

}  // namespace pliant::shape
