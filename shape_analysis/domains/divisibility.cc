#include "shape_analysis/domains/divisibility.h"

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/scope.h"

namespace pliant::shape {
namespace {

constexpr Wide kMaxModulus = Wide{1} << 62;

// Keeps both fields within int64, so that products of two are exact.
Congruence Make(Wide modulus, Wide remainder) {
  if (modulus == 0 && FitsInt64(remainder)) return {0, remainder};
  if (modulus == 0 || modulus > kMaxModulus) modulus = Gcd(modulus, kMaxModulus);
  return {modulus, FloorRemainder(remainder, modulus)};
}

Congruence Add(Congruence a, Congruence b) {
  return Make(Gcd(a.modulus, b.modulus), a.remainder + b.remainder);
}

Congruence Multiply(Congruence a, Congruence b) {
  return Make(Gcd(a.modulus * b.modulus, Gcd(a.modulus * b.remainder, b.modulus * a.remainder)),
              a.remainder * b.remainder);
}

// What holds of a value that is one or the other.
Congruence Either(Congruence a, Congruence b) {
  return Make(Gcd(Gcd(a.modulus, b.modulus), a.remainder - b.remainder), a.remainder);
}

// The x with a * x == 1 modulo `modulus`, to which `a` is coprime.
Wide Inverse(Wide a, Wide modulus) {
  a = FloorRemainder(a, modulus);
  return a <= 1 ? a : (1 + modulus * (a - Inverse(modulus, a))) / a;
}

// What holds of a value that is both, by the Chinese remainder theorem.
Congruence Both(Congruence a, Congruence b) {
  if (a.modulus == 0 || b.modulus == 1) return a;
  if (b.modulus == 0 || a.modulus == 1) return b;
  const Wide common = Gcd(a.modulus, b.modulus);
  const Wide step = b.modulus / common;
  const Wide gap = b.remainder - a.remainder;
  if (gap % common != 0 || a.modulus * step > kMaxModulus) return a.modulus < b.modulus ? b : a;
  const Wide count = FloorRemainder(gap / common * Inverse(a.modulus / common, step), step);
  return Make(a.modulus * step, a.remainder + a.modulus * count);
}

Congruence OfExpr(Scope& scope, Expr expr);

Congruence OfStructure(Scope& scope, Expr expr) {
  const auto operand = [&](int i) { return OfExpr(scope, expr.operands()[i]); };
  switch (expr.kind()) {
    case ExprKind::kConstant:
      return {0, *expr.constant()};
    case ExprKind::kAdd:
    case ExprKind::kMul:
      return CongruenceOf(scope, PolynomialOf(expr));
    case ExprKind::kFloorDiv: {
      const int64_t divisor = expr.operands()[1].constant().value_or(0);
      const Congruence a = operand(0);
      if (divisor <= 0 || a.modulus % divisor != 0) return {};
      return Make(a.modulus / divisor, FloorQuotient(a.remainder, divisor));
    }
    case ExprKind::kMod:
      return Add(operand(0), Make(operand(1).Divisor(), 0));
    case ExprKind::kMin:
    case ExprKind::kMax:
    case ExprKind::kBroadcast:
      return Either(operand(0), operand(1));
    case ExprKind::kSelect:
      return Either(operand(1), operand(2));
    default:
      return {};
  }
}

Congruence OfExpr(Scope& scope, Expr expr) {
  // A fact may lead back to `expr`, of which nothing is known then.
  const auto [cached, is_new] = scope.congruences.try_emplace(expr);
  if (!is_new) return cached->second;
  Congruence result = OfStructure(scope, expr);
  for (const Multiple& fact : scope.multiples) {
    if (fact.value.SoleAtom() != expr) continue;
    const Wide k = FloorRemainder(fact.value.terms()[0].coefficient, fact.modulus);
    const Wide c = FloorRemainder(fact.value.constant_term(), fact.modulus);
    const Wide common = Gcd(k, fact.modulus);
    if (c % common != 0) continue;
    const Wide modulus = fact.modulus / common;
    result = Both(result, Make(modulus, -c / common * Inverse(k / common, modulus)));
  }
  return scope.congruences[expr] = result;
}

Congruence OfTerms(Scope& scope, const Polynomial& p) {
  if (!p.valid()) return {};
  Congruence sum{0, 0};
  for (const Term& term : p.terms()) {
    Congruence product = Make(0, term.coefficient);
    for (Expr atom : term.atoms) product = Multiply(product, OfExpr(scope, atom));
    for (const Multiple& fact : scope.multiples) {
      if (fact.value.size() != 1 || fact.value.SoleAtom()) continue;
      if (const std::optional<Term> rest = DivideTerm(term, fact.value.terms()[0])) {
        product = Both(product, Multiply(Make(fact.modulus, 0), OfTerms(scope, Polynomial(*rest))));
      }
    }
    sum = Add(sum, product);
  }
  return sum;
}

// `p` is quotient * multiple + remainder, where `modulus` divides the multiple.
Congruence OfDivision(Scope& scope, const Division& p, Wide modulus) {
  return Add(Multiply(OfTerms(scope, p.quotient), Make(modulus, 0)), OfTerms(scope, p.remainder));
}

}  // namespace

Congruence CongruenceOf(Scope& scope, const Polynomial& p) {
  Congruence result = OfTerms(scope, p);
  for (const Multiple& fact : scope.multiples) {
    if (fact.value.size() < 2 || fact.value.SoleAtom()) continue;
    result = Both(result, OfDivision(scope, Divide(p, fact.value), fact.modulus));
  }
  if (p.size() < 2 || !p.Has(ExprKind::kMod)) return result;
  // x % d differs from x by a multiple of d, and x may cancel against the other terms.
  for (Expr atom : p.Atoms()) {
    if (atom.kind() != ExprKind::kMod) continue;
    Division parts = Divide(p, Polynomial::Atom(atom));
    parts.remainder = parts.remainder + parts.quotient * PolynomialOf(atom.operands()[0]);
    result = Both(result, OfDivision(scope, parts, OfExpr(scope, atom.operands()[1]).Divisor()));
  }
  return result;
}

}  // namespace pliant::shape
