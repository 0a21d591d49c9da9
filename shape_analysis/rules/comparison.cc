// The two comparisons, p == 0 and p >= 0.
#include <algorithm>
#include <optional>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/algebra/remainders.h"
#include "shape_analysis/domains/prover.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// Rules that look inside atoms try both operands, so they are kept to comparisons with few of them.
constexpr int kMaxOpenedTreeSize = 64;

std::optional<bool> Decide(Scope& scope, ExprKind kind, const Polynomial& p) {
  if (kind == ExprKind::kIsZero) {
    if (ProvesNonZero(scope, p)) return false;
    if (ProvesNonNegative(scope, p) && ProvesNonNegative(scope, -p)) return true;
    return std::nullopt;
  }
  if (ProvesNonNegative(scope, p)) return true;
  if (ProvesNonNegative(scope, -p - 1)) return false;
  return std::nullopt;
}

// A polynomial as factor*atom + rest, with a constant factor.
struct Linear {
  Expr atom;
  Wide factor;
  Polynomial rest;

  Polynomial With(const Polynomial& value) const { return value * factor + rest; }
  Polynomial WithOperand(int i) const { return With(PolynomialOf(atom.operands()[i])); }
};

// A comparison that a select's or a condition's two values decide. Otherwise null.
Expr OpenChoice(Scope& scope, ExprKind kind, const Linear& p) {
  const bool is_select = p.atom.kind() == ExprKind::kSelect;
  const std::optional<bool> if_true = Decide(scope, kind, is_select ? p.WithOperand(1) : p.With(1));
  if (!if_true) return {};
  const std::optional<bool> if_not = Decide(scope, kind, is_select ? p.WithOperand(2) : p.With(0));
  if (!if_not) return {};
  if (*if_true == *if_not) return scope.context.Constant(*if_true ? 1 : 0);
  const Expr condition = is_select ? p.atom.operands()[0] : p.atom;
  return *if_true ? condition : MakeNot(scope, condition);
}

// A comparison of a min or max, one of whose operands is settled. Otherwise null.
Expr OpenExtremum(Scope& scope, ExprKind kind, const Linear& p) {
  const int side = p.atom.kind() == ExprKind::kMin ? 1 : -1;
  for (int i : {0, 1}) {
    const Polynomial settled = p.WithOperand(i);
    const Polynomial other = p.WithOperand(1 - i);
    if (!settled.valid() || !other.valid()) return {};
    const std::optional<bool> truth = Decide(scope, kind, settled);
    if (!truth) continue;
    if (kind == ExprKind::kNonNegative) {
      const bool needs_both = (p.factor > 0) == (side > 0);
      return *truth == needs_both ? MakeNonNegative(scope, other)
                                  : scope.context.Constant(*truth ? 1 : 0);
    }
    const Polynomial lead =
        (PolynomialOf(p.atom.operands()[1 - i]) - PolynomialOf(p.atom.operands()[i])) * side;
    if (*truth) return MakeNonNegative(scope, lead);
    return MakeJunction(scope, ExprKind::kAnd, MakeIsZero(scope, other),
                        MakeNonNegative(scope, -lead));
  }
  return {};
}

// x // 4 >= 3 as x >= 12. Otherwise null.
Expr OpenQuotient(Scope& scope, const Polynomial& p) {
  const Expr atom = p.SoleAtom();
  if (!atom || atom.kind() != ExprKind::kFloorDiv || IsGroup(atom)) return {};
  const int64_t d = atom.operands()[1].constant().value_or(0);
  const Wide offset = p.constant_term() * d;
  if (d <= 0 || IsHuge(d) || IsHuge(offset)) return {};
  const Polynomial& x = PolynomialOf(atom.operands()[0]);
  return MakeNonNegative(scope, (p.LeadsNegative() ? d - 1 - x : x) + offset);
}

Expr OpenAtoms(Scope& scope, ExprKind kind, Expr operand) {
  const Polynomial& p = PolynomialOf(operand);
  if (operand.node()->tree_size > kMaxOpenedTreeSize) return {};
  // A min or max beside a huge constant is there to prevent overflow.
  if (IsHuge(p.constant_term())) return {};
  if (const Expr opened = kind == ExprKind::kNonNegative ? OpenQuotient(scope, p) : Expr()) {
    return opened;
  }
  for (Expr atom : p.Atoms()) {
    const bool is_extremum = atom.kind() == ExprKind::kMin || atom.kind() == ExprKind::kMax;
    if (!is_extremum && atom.kind() != ExprKind::kSelect && !IsCondition(atom)) continue;
    const Division parts = Divide(p, Polynomial::Atom(atom));
    if (!parts.quotient.constant()) continue;
    const Linear linear{atom, *parts.quotient.constant(), parts.remainder};
    if (const Expr opened = (is_extremum ? OpenExtremum : OpenChoice)(scope, kind, linear)) {
      return opened;
    }
  }
  return {};
}

bool IsKnownNonZero(Scope& scope, Expr atom) {
  if (!IntervalOf(scope, atom).Contains(0)) return true;
  const auto known = scope.truths.find(Intern(ExprKind::kIsZero, {atom}));
  return known != scope.truths.end() && !known->second;
}

// The simplest polynomial with the zeros of `p`, which is not constant.
Polynomial ReduceEquation(Scope& scope, const Polynomial& p) {
  Term common = p.CommonFactor();
  if (p.size() > 1 || common.atoms.size() > 1) {
    const auto may_be_zero = [&](Expr atom) { return !IsKnownNonZero(scope, atom); };
    common.atoms.erase(std::remove_if(common.atoms.begin(), common.atoms.end(), may_be_zero),
                       common.atoms.end());
  } else {
    common.atoms.clear();
  }
  if (p.LeadsNegative()) common.coefficient = -common.coefficient;
  return Divide(p, Polynomial(common)).quotient;
}

// x == d*(x // d) as x % d == 0. Otherwise null.
Expr AsDivisibility(Scope& scope, const Polynomial& p) {
  if (p.size() < 2 || !p.Has(ExprKind::kFloorDiv)) return {};
  const Polynomial exposed = ExposeRemainders(scope, p);
  if (exposed.size() != 1) return {};
  return MakeIsZero(scope, MapAtoms(exposed, [&](Expr atom) {
                      if (atom.kind() != ExprKind::kMod) return atom;
                      return MakeMod(scope, atom.operands()[0], atom.operands()[1]);
                    }));
}

Expr MakeComparison(Scope& scope, ExprKind kind, const Polynomial& p) {
  const Expr operand = ToExpr(scope.context, p);
  return scope.MemoizeOrKeep(kind, operand, Expr(), [&] {
    if (const std::optional<bool> truth = Decide(scope, kind, p)) {
      return scope.context.Constant(*truth ? 1 : 0);
    }
    if (const Expr opened = OpenAtoms(scope, kind, operand)) return opened;
    if (kind == ExprKind::kIsZero) {
      if (IsCondition(operand)) return MakeNot(scope, operand);
      if (const Expr divisibility = AsDivisibility(scope, p)) return divisibility;
    } else if (p.SoleAtom() && p.LeadsNegative() && IsHuge(p.constant_term()) &&
               IntervalOf(scope, p.SoleAtom()).min <= kInt64Min) {
      // Negating the atom could overflow, so the opposite comparison is negated instead.
      const Expr opposite = ToExpr(scope.context, -p - 1);
      return Intern(ExprKind::kIsZero, {Intern(kind, {opposite})});
    }
    return Intern(kind, {operand});
  });
}

}  // namespace

Expr MakeIsZero(Scope& scope, const Polynomial& p) {
  if (!p.valid()) return scope.context.Undefined();
  if (p.constant()) return scope.context.Constant(p.IsZero() ? 1 : 0);
  const Polynomial reduced = ReduceEquation(scope, MergeRemainders(scope, p));
  if (reduced.constant()) return MakeIsZero(scope, reduced);
  return MakeComparison(scope, ExprKind::kIsZero, reduced);
}

Expr MakeNonNegative(Scope& scope, const Polynomial& p) {
  if (!p.valid()) return scope.context.Undefined();
  if (p.constant()) return scope.context.Constant(*p.constant() >= 0 ? 1 : 0);
  return MakeComparison(scope, ExprKind::kNonNegative, ReduceInequality(MergeRemainders(scope, p)));
}

}  // namespace pliant::shape
