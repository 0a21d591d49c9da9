#include "shape_analysis/algebra/remainders.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

constexpr int kMaxDigits = 16;

// The atom `quotient` has the value of n // d.
struct Reading {
  Expr quotient;
  Expr n;
  Expr d;
};

// The ways to read the quotients in `p`, finest divisor first.
std::vector<Reading> Readings(Scope& scope, const Polynomial& p) {
  std::vector<Expr> quotients = p.Atoms();
  std::erase_if(quotients,
                [](Expr atom) { return atom.kind() != ExprKind::kFloorDiv || IsGroup(atom); });
  std::ranges::sort(quotients, {}, [](Expr atom) {
    const Polynomial& d = PolynomialOf(atom.operands()[1]);
    return std::tuple(-atom.operands()[0].node()->depth, d.terms()[0].atoms.size(),
                      d.terms()[0].coefficient, d.size(), atom.node()->age);
  });
  std::vector<Reading> readings;
  for (Expr quotient : quotients) {
    const Expr n = quotient.operands()[0];
    const Expr d = quotient.operands()[1];
    readings.push_back({quotient, n, d});
    // n // (a*b) is also (n // a) // b, for positive b.
    for (Expr inner : quotients) {
      if (inner == quotient || inner.operands()[0] != n) continue;
      const std::optional<Polynomial> b =
          DivideExactly(PolynomialOf(d), PolynomialOf(inner.operands()[1]));
      if (b && SumOfTerms(*b, [&](Expr atom) { return IntervalOf(scope, atom); }).min >= 0) {
        readings.push_back({quotient, inner, ToExpr(scope.context, *b)});
      }
    }
  }
  return readings;
}

// Respells `count` times n - d*(n // d) in `p` as n % d.
Polynomial Respell(const Polynomial& p, const Reading& reading, const Polynomial& count) {
  const auto& [quotient, n, d] = reading;
  return p + count * (Polynomial::Atom(Intern(ExprKind::kMod, {n, d})) - PolynomialOf(n) +
                      PolynomialOf(d) * Polynomial::Atom(quotient));
}

// How many times `p` holds the numerator of `reading`.
Polynomial CountNumerators(const Polynomial& p, const Reading& reading) {
  const Polynomial rest = Divide(p, Polynomial::Atom(reading.quotient)).remainder;
  return ExtractMultiples(rest, PolynomialOf(reading.n)).quotient;
}

std::optional<Polynomial> ExposeOne(Scope& scope, const Polynomial& p) {
  for (const Reading& reading : Readings(scope, p)) {
    const Polynomial factor = Divide(p, Polynomial::Atom(reading.quotient)).quotient;
    for (const Polynomial& count : {CountNumerators(p, reading),
                                    -ExtractMultiples(factor, PolynomialOf(reading.d)).quotient}) {
      if (count.IsZero()) continue;
      Polynomial exposed = Respell(p, reading, count);
      if (exposed.valid() && exposed.size() < p.size()) return exposed;
    }
  }
  return std::nullopt;
}

std::optional<Polynomial> SplitOneDigit(Scope& scope, const Polynomial& p) {
  for (const Reading& reading : Readings(scope, p)) {
    if (reading.n.constant()) continue;
    const Polynomial count = CountNumerators(p, reading);
    if (!count.IsZero()) return Respell(p, reading, count);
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

Polynomial ToDigits(Scope& scope, Polynomial p) {
  for (int digit = 0; digit < kMaxDigits && p.size() > 1 && p.Has(ExprKind::kFloorDiv); ++digit) {
    std::optional<Polynomial> split = SplitOneDigit(scope, p);
    if (!split || !split->valid()) break;
    p = *std::move(split);
  }
  return p;
}

Polynomial FromDigits(Scope& scope, const Polynomial& p, const Polynomial& original) {
  const std::vector<Expr> kept = original.Atoms();
  return MapAtoms(p, [&](Expr atom) {
    if (atom.kind() != ExprKind::kMod || std::ranges::find(kept, atom) != kept.end()) return atom;
    const Expr n = atom.operands()[0];
    const Expr d = atom.operands()[1];
    return MakeSum(scope,
                   PolynomialOf(n) - PolynomialOf(d) * PolynomialOf(MakeFloorDiv(scope, n, d)));
  });
}

}  // namespace pliant::shape
