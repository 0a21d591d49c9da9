#include "shape_analysis/remainders.h"

#include <optional>
#include <utility>
#include <vector>

#include "shape_analysis/expr_node.h"
#include "shape_analysis/rules.h"
#include "shape_analysis/scope.h"

namespace pliant::shape {
namespace {

// Respells `p` with `n % d`, if that shortens it. The atom `quotient` has the value of n // d.
std::optional<Polynomial> Expose(const Polynomial& p, Expr quotient, Expr n, Expr d) {
  const Polynomial q = Polynomial::Atom(quotient);
  const Division parts = Divide(p, q);
  for (const Polynomial& count : {ExtractMultiples(parts.remainder, PolynomialOf(n)).quotient,
                                  -ExtractMultiples(parts.quotient, PolynomialOf(d)).quotient}) {
    if (count.IsZero()) continue;
    const Polynomial rest = p - count * (PolynomialOf(n) - PolynomialOf(d) * q);
    if (rest.valid() && rest.size() + count.size() < p.size()) {
      return rest + count * Polynomial::Atom(Intern(ExprKind::kMod, {n, d}));
    }
  }
  return std::nullopt;
}

std::optional<Polynomial> ExposeOne(Scope& scope, const Polynomial& p) {
  std::vector<Expr> quotients = p.Atoms();
  std::erase_if(quotients,
                [](Expr atom) { return atom.kind() != ExprKind::kFloorDiv || IsGroup(atom); });
  for (Expr quotient : quotients) {
    const Expr n = quotient.operands()[0];
    const Expr d = quotient.operands()[1];
    if (std::optional<Polynomial> exposed = Expose(p, quotient, n, d)) return exposed;
    // n // (a*b) is also (n // a) // b, for positive b.
    for (Expr inner : quotients) {
      if (inner == quotient || inner.operands()[0] != n) continue;
      const std::optional<Polynomial> b =
          DivideExactly(PolynomialOf(d), PolynomialOf(inner.operands()[1]));
      if (!b || SumOfTerms(*b, [&](Expr atom) { return IntervalOf(scope, atom); }).min < 0)
        continue;
      if (auto exposed = Expose(p, quotient, inner, ToExpr(scope.context, *b))) return exposed;
    }
  }
  return std::nullopt;
}

}  // namespace

Polynomial MergeRemainders(Scope& scope, Polynomial p) {
  if (p.size() < 2 || !p.Has(ExprKind::kMod) || !p.Has(ExprKind::kFloorDiv)) return p;
  for (Expr atom : p.Atoms()) {
    if (atom.kind() != ExprKind::kMod) continue;
    const Expr n = atom.operands()[0];
    const Expr d = atom.operands()[1];
    const Polynomial spelled =
        PolynomialOf(d) * PolynomialOf(MakeFloorDiv(scope, n, d)) + Polynomial::Atom(atom);
    const Polynomial count = Divide(p, Polynomial::Atom(atom)).quotient;
    const Polynomial rest = p - count * spelled;
    if (count.IsZero() || !rest.valid() || rest.size() + count.size() >= p.size()) continue;
    const Polynomial merged = rest + count * PolynomialOf(n);
    if (merged.valid()) return MergeRemainders(scope, merged);
  }
  return p;
}

Polynomial ExposeRemainders(Scope& scope, Polynomial p) {
  while (p.size() > 1 && p.Has(ExprKind::kFloorDiv)) {
    std::optional<Polynomial> exposed = ExposeOne(scope, p);
    if (!exposed || !exposed->valid()) break;
    p = *std::move(exposed);
  }
  return p;
}

}  // namespace pliant::shape
