// Floor division and modulo, which share one reduction so that their results fit together.
#include <optional>
#include <utility>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/algebra/remainders.h"
#include "shape_analysis/domains/prover.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// For the original a and b:
//   a // b == quotient + numerator // divisor
//   a % b  == remainder + scale * (numerator % divisor)
struct Reduced {
  Polynomial numerator;
  Polynomial divisor;
  Polynomial quotient = 0;
  Polynomial remainder = 0;
  Polynomial scale = 1;

  bool valid() const {
    return numerator.valid() && divisor.valid() && quotient.valid() && remainder.valid() &&
           scale.valid();
  }
};

// ExtractMultiples, which also brings a constant term into [0, b).
Division Extract(const Polynomial& a, const Polynomial& b) {
  Division parts = ExtractMultiples(a, b);
  if (const Wide divisor = b.constant().value_or(0); divisor > 0 && !IsHuge(divisor)) {
    const Wide count = FloorQuotient(parts.remainder.constant_term(), divisor);
    if (count != 0) return {parts.quotient + count, parts.remainder - count * divisor};
  }
  return parts;
}

// The value of a // b, if bounds leave only one. `b` and `positive` are at least 1.
std::optional<Wide> ConstantQuotient(Scope& scope, const Polynomial& a, const Polynomial& b,
                                     const Polynomial& positive) {
  if (const std::optional<Wide> divisor = b.constant()) {
    const Interval bounds = IntervalOf(scope, a);
    const Wide low = FloorQuotient(bounds.min, *divisor);
    const bool finite = bounds.min != -kInfinity && bounds.max != kInfinity;
    if (finite && low == FloorQuotient(bounds.max, *divisor)) return low;
    if (a.SoleAtom() && a.SoleAtom().kind() == ExprKind::kSymbol && !scope.has_facts)
      return std::nullopt;
  }
  const auto proves = [&](const Polynomial& p) { return ProvesNonNegative(scope, p, positive); };
  if (proves(a)) return proves(b - 1 - a) ? std::optional<Wide>(0) : std::nullopt;
  if (proves(-a - 1) && proves(a + b)) return -1;
  return std::nullopt;
}

// Whether `b`, which is not 0, is positive wherever the indices in `a` have values.
bool IsPositive(Scope& scope, const Polynomial& b, const Polynomial& a) {
  if (ProvesNonNegative(scope, b)) return true;
  bool has_index = false;
  for (Expr atom : a.Atoms()) {
    if (!IsIndex(atom)) continue;
    has_index = true;
    if (ProvesNonNegative(scope, b, PolynomialOf(Simplify(scope, atom.extent())))) return true;
  }
  return has_index && ProvesNonNegative(scope, a) && ProvesNonNegative(scope, b - 1 - a);
}

// Proper factors of `b` that may divide part of `a`.
std::vector<Polynomial> CandidateFactors(Scope& scope, const Polynomial& a, const Polynomial& b) {
  std::vector<Polynomial> factors;
  const auto add = [&](const Polynomial& factor) {
    if (factor.size() == 0 || factor.constant() == 1 || factor.LeadsNegative()) return;
    if ((factor - b).IsZero()) return;
    for (const Polynomial& known : factors) {
      if ((known - factor).IsZero()) return;
    }
    factors.push_back(factor);
  };
  const Term common = b.CommonFactor();
  const Polynomial sum = Divide(b, Polynomial(common)).quotient;
  add(Polynomial(CommonFactor(a.CommonFactor(), common)));
  for (const Term& term : a.terms()) {
    if (term.atoms.empty()) continue;
    const Polynomial shared(CommonFactor(term, common));
    if (sum.size() > 1) add(shared * sum);
    add(shared);
  }
  if (b.constant()) return factors;
  for (Expr atom : a.Atoms()) {
    if (IsIndex(atom)) add(PolynomialOf(Simplify(scope, atom.extent())));
    if (atom.kind() == ExprKind::kMod) add(PolynomialOf(atom.operands()[1]));
  }
  if (sum.size() > 1) add(a);
  return factors;
}

// (g*x + r) // (g*c) is x // c if r is 0, or if 0 <= r < g and c is positive.
bool CancelFactor(Scope& scope, Reduced& state, bool positive) {
  for (const Polynomial& g : CandidateFactors(scope, state.numerator, state.divisor)) {
    const std::optional<Polynomial> c = DivideExactly(state.divisor, g);
    if (!c || c->constant() == -1) continue;
    Division parts = Extract(state.numerator, g);
    if (parts.quotient.IsZero()) continue;
    if (!parts.remainder.IsZero()) {
      if (!IsPositive(scope, g, parts.remainder)) continue;
      if (!positive && !ProvesNonNegative(scope, *c)) continue;
      const std::optional<Wide> carry =
          ConstantQuotient(scope, parts.remainder, g, positive ? state.divisor : g);
      if (!carry) continue;
      parts = {parts.quotient + *carry, parts.remainder - g * *carry};
    }
    state.remainder = state.remainder + state.scale * parts.remainder;
    state.scale = state.scale * g;
    state.numerator = parts.quotient;
    state.divisor = *c;
    return true;
  }
  return false;
}

// In (x + 3) // 4, where x is known to be a multiple of 4, the 3 never carries.
void DropSlack(Scope& scope, Reduced& state) {
  const Wide divisor = state.divisor.constant().value_or(0);
  const Wide offset = state.numerator.constant_term();
  if (divisor <= 0 || offset <= 0) return;
  const Wide step = Gcd(CongruenceOf(scope, state.numerator - offset).Divisor(), divisor);
  state.numerator = state.numerator - offset % step;
  state.remainder = state.remainder + state.scale * (offset % step);
}

Reduced Reduce(Scope& scope, Reduced state) {
  if (state.divisor.LeadsNegative()) {
    state.numerator = -state.numerator;
    state.divisor = -state.divisor;
    state.scale = -state.scale;
  }
  const Division parts = Extract(state.numerator, state.divisor);
  state.quotient = state.quotient + parts.quotient;
  state.numerator = parts.remainder;
  if (!state.valid() || state.numerator.IsZero()) return state;
  const bool positive = IsPositive(scope, state.divisor, state.numerator);
  if (const std::optional<Wide> count =
          positive ? ConstantQuotient(scope, state.numerator, state.divisor, state.divisor)
                   : std::nullopt) {
    state.quotient = state.quotient + *count;
    state.remainder = state.remainder + state.scale * (state.numerator - state.divisor * *count);
    state.numerator = 0;
    return state;
  }
  if (CancelFactor(scope, state, positive)) return Reduce(scope, std::move(state));
  DropSlack(scope, state);
  return state;
}

// Remainders spelled x - d*(x // d) hide their bounds, and their terms merge with others. So `a` is
// also reduced in digits, which wins if it leaves less to divide.
Reduced ReduceBothWays(Scope& scope, const Polynomial& a, const Polynomial& b) {
  Reduced plain = Reduce(scope, {.numerator = a, .divisor = b});
  if (plain.numerator.IsZero() || !a.Has(ExprKind::kFloorDiv)) return plain;
  const Polynomial digits = ToDigits(scope, a);
  if ((digits - a).IsZero()) return plain;
  Reduced state = Reduce(scope, {.numerator = digits, .divisor = b});
  for (Polynomial* part : {&state.numerator, &state.quotient, &state.remainder}) {
    *part = FromDigits(scope, *part, a);
  }
  if (!state.valid() || state.numerator.size() >= plain.numerator.size()) return plain;
  return Reduce(scope, std::move(state));
}

// What is left of a // b once nothing comes out of it.
Polynomial IrreducibleQuotient(Scope& scope, const Polynomial& a, const Polynomial& b) {
  ExprContext& context = scope.context;
  const Expr inner = a.SoleAtom();
  if (inner && inner.kind() == ExprKind::kFloorDiv && !IsGroup(inner) &&
      a.terms()[0].coefficient == 1 && ProvesNonNegative(scope, b)) {
    const Polynomial& first = PolynomialOf(inner.operands()[1]);
    const Polynomial numerator = PolynomialOf(inner.operands()[0]) + first * a.constant_term();
    const Polynomial divisor = first * b;
    if (numerator.valid() && divisor.valid() && !IsHuge(divisor.terms()[0].coefficient)) {
      return PolynomialOf(
          MakeFloorDiv(scope, ToExpr(context, numerator), ToExpr(context, divisor)));
    }
  }
  const Expr atom = Intern(ExprKind::kFloorDiv, {ToExpr(context, a), ToExpr(context, b)});
  const Interval bounds = IntervalOf(scope, atom);
  return bounds.IsPoint() ? Polynomial(bounds.min) : Polynomial::Atom(atom);
}

// Drops from `a` what is known to be a multiple of `b`, and unwraps remainders by such multiples.
Polynomial DropMultiples(Scope& scope, const Polynomial& a, const Polynomial& b) {
  const Wide divisor = b.constant().value_or(0);
  for (const Term& term : a.terms()) {
    const Polynomial part(term);
    if (term.atoms.empty()) continue;
    if (divisor > 0 && CongruenceOf(scope, part).Divisor() % divisor == 0) return a - part;
    for (Expr atom : term.atoms) {
      if (atom.kind() != ExprKind::kMod) continue;
      const Polynomial factor = Divide(part, Polynomial::Atom(atom)).quotient;
      if (DivideExactly(factor * PolynomialOf(atom.operands()[1]), b)) {
        return a - part + factor * PolynomialOf(atom.operands()[0]);
      }
    }
  }
  return a;
}

// What is left of a % b once nothing comes out of it.
Polynomial IrreducibleRemainder(Scope& scope, const Polynomial& a, const Polynomial& b) {
  ExprContext& context = scope.context;
  if (const Wide divisor = b.constant().value_or(0); divisor > 0) {
    const Congruence known = CongruenceOf(scope, a);
    if (known.modulus % divisor == 0) return FloorRemainder(known.remainder, divisor);
  }
  if (const Polynomial less = DropMultiples(scope, a, b); less.valid() && !(less - a).IsZero()) {
    return PolynomialOf(MakeMod(scope, ToExpr(context, less), ToExpr(context, b)));
  }
  const Expr atom = Intern(ExprKind::kMod, {ToExpr(context, a), ToExpr(context, b)});
  const Interval bounds = IntervalOf(scope, atom);
  return bounds.IsPoint() ? Polynomial(bounds.min) : Polynomial::Atom(atom);
}

Expr MakeDivision(Scope& scope, ExprKind kind, Expr a, Expr b) {
  const Polynomial& x = PolynomialOf(a);
  const Polynomial& y = PolynomialOf(b);
  const bool is_mod = kind == ExprKind::kMod;
  if (!x.valid() || !y.valid() || y.IsZero()) return scope.context.Undefined();
  if (b.Is(1)) return is_mod ? scope.context.Constant(0) : a;
  if (a.constant() && b.constant()) {
    return MakeSum(scope, (is_mod ? FloorRemainder : FloorQuotient)(*a.constant(), *b.constant()));
  }
  return scope.MemoizeOrKeep(kind, a, b, [&] {
    // The negation of this divisor is no int64.
    if (b.Is(kInt64Min)) return Intern(kind, {a, b});
    const Reduced state = ReduceBothWays(scope, x, y);
    if (!state.valid()) return Intern(kind, {a, b});
    Polynomial result = is_mod ? state.remainder : state.quotient;
    if (!state.numerator.IsZero()) {
      result = result +
               (is_mod ? state.scale * IrreducibleRemainder(scope, state.numerator, state.divisor)
                       : IrreducibleQuotient(scope, state.numerator, state.divisor));
    }
    return result.valid() ? ToExpr(scope.context, result) : Intern(kind, {a, b});
  });
}

}  // namespace

Expr MakeFloorDiv(Scope& scope, Expr a, Expr b) {
  return MakeDivision(scope, ExprKind::kFloorDiv, a, b);
}

Expr MakeMod(Scope& scope, Expr a, Expr b) { return MakeDivision(scope, ExprKind::kMod, a, b); }

}  // namespace pliant::shape
