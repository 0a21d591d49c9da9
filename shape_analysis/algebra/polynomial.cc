#include "shape_analysis/algebra/polynomial.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/status.h"

namespace pliant::shape {
namespace {

constexpr size_t kMaxProductTerms = 256;
constexpr size_t kMaxDegree = 32;

// Graded lexicographic order, which multiplication preserves.
bool Leads(const Monomial& a, const Monomial& b) {
  if (a.size() != b.size()) return a.size() > b.size();
  const auto [x, y] = std::ranges::mismatch(a, b);
  return x != a.end() && Precedes(*x, *y);
}

// Whether each term of `part` is in `whole` with the same sign and at least its magnitude.
bool Holds(const Polynomial& whole, const Polynomial& part) {
  return part.valid() && std::ranges::all_of(part.terms(), [&](const Term& wanted) {
           return std::ranges::any_of(whole.terms(), [&](const Term& term) {
             return term.atoms == wanted.atoms && term.coefficient / wanted.coefficient >= 1;
           });
         });
}

Expr TermToExpr(ExprContext& context, const Term& term) {
  const Expr coefficient = context.Constant(static_cast<int64_t>(term.coefficient));
  if (term.atoms.empty()) return coefficient;
  if (term.coefficient == 1 && term.atoms.size() == 1) return term.atoms[0];
  Monomial factors = term.atoms;
  if (term.coefficient != 1) factors.insert(factors.begin(), coefficient);
  return Intern(ExprKind::kMul, factors);
}

// Spells coefficients beyond int64 as two digits in base 2^62, the base being an atom.
Polynomial SplitWideCoefficients(ExprContext& context, const Polynomial& p) {
  constexpr int64_t kBase = int64_t{1} << 62;
  const Expr base = Group(context.Constant(kBase));
  std::vector<Term> terms;
  for (Term term : p.terms()) {
    if (!FitsInt64(term.coefficient)) {
      terms.push_back({term.coefficient % kBase, term.atoms});
      term.coefficient /= kBase;
      term.atoms.insert(std::ranges::upper_bound(term.atoms, base, Precedes), base);
    }
    terms.push_back(std::move(term));
  }
  return Polynomial::FromTerms(std::move(terms));
}

}  // namespace

Polynomial::Polynomial() = default;
Polynomial::Polynomial(Wide constant) : Polynomial(Term{constant, {}}) {}
Polynomial::Polynomial(Term term) : valid_(Abs(term.coefficient) < kInfinity) {
  if (valid_ && term.coefficient != 0) terms_.push_back(std::move(term));
}
Polynomial::Polynomial(const Polynomial& other) = default;
Polynomial::Polynomial(Polynomial&& other) noexcept = default;
Polynomial& Polynomial::operator=(const Polynomial& other) = default;
Polynomial& Polynomial::operator=(Polynomial&& other) noexcept = default;
Polynomial::~Polynomial() = default;

Polynomial Polynomial::Atom(Expr atom) { return Polynomial(Term{1, {atom}}); }
Polynomial Polynomial::Invalid() { return kInfinity; }

Polynomial Polynomial::FromTerms(std::vector<Term> terms) {
  const auto leads = [](const Term& a, const Term& b) { return Leads(a.atoms, b.atoms); };
  if (!std::is_sorted(terms.begin(), terms.end(), leads)) {
    std::sort(terms.begin(), terms.end(), leads);
  }
  size_t count = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (Abs(terms[i].coefficient) >= kInfinity) return Invalid();
    if (count > 0 && terms[count - 1].atoms == terms[i].atoms) {
      terms[count - 1].coefficient += terms[i].coefficient;
      if (Abs(terms[count - 1].coefficient) >= kInfinity) return Invalid();
    } else if (count++ != i) {
      terms[count - 1] = std::move(terms[i]);
    }
  }
  terms.resize(count);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  Polynomial result;
  result.terms_ = std::move(terms);
  return result;
}

std::optional<Wide> Polynomial::constant() const {
  if (!valid_ || (!terms_.empty() && !terms_[0].atoms.empty())) return std::nullopt;
  return constant_term();
}

Wide Polynomial::constant_term() const {
  return !terms_.empty() && terms_.back().atoms.empty() ? terms_.back().coefficient : 0;
}

Expr Polynomial::SoleAtom() const {
  const size_t expected = constant_term() == 0 ? 1 : 2;
  return size() == expected && terms_[0].atoms.size() == 1 ? terms_[0].atoms[0] : Expr();
}

std::vector<Expr> Polynomial::Atoms() const {
  std::vector<Expr> atoms;
  for (const Term& term : terms_) atoms.insert(atoms.end(), term.atoms.begin(), term.atoms.end());
  std::sort(atoms.begin(), atoms.end(), [](Expr a, Expr b) {
    return a.node()->depth != b.node()->depth ? a.node()->depth > b.node()->depth : Precedes(a, b);
  });
  atoms.erase(std::unique(atoms.begin(), atoms.end()), atoms.end());
  return atoms;
}

bool Polynomial::Has(ExprKind atom_kind) const {
  for (const Term& term : terms_) {
    for (Expr atom : term.atoms) {
      if (atom.kind() == atom_kind) return true;
    }
  }
  return false;
}

Term Polynomial::CommonFactor() const {
  if (terms_.empty()) return {1, {}};
  Term common = terms_.back();
  for (const Term& term : terms_) common = shape::CommonFactor(common, term);
  return common;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  if (!a.valid() || !b.valid()) return Polynomial::Invalid();
  std::vector<Term> terms;
  terms.reserve(a.size() + b.size());
  std::merge(a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
             std::back_inserter(terms),
             [](const Term& x, const Term& y) { return Leads(x.atoms, y.atoms); });
  return Polynomial::FromTerms(std::move(terms));
}

Polynomial operator-(const Polynomial& a) {
  if (!a.valid()) return a;
  std::vector<Term> terms = a.terms();
  for (Term& term : terms) term.coefficient = -term.coefficient;
  return Polynomial::FromTerms(std::move(terms));
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + -b; }

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  if (!a.valid() || !b.valid()) return Polynomial::Invalid();
  if (a.size() > 1 && b.size() > 1 && a.size() * b.size() > kMaxProductTerms) {
    return Polynomial::Invalid();
  }
  std::vector<Term> terms;
  terms.reserve(a.size() * b.size());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      if (x.atoms.size() + y.atoms.size() > kMaxDegree) return Polynomial::Invalid();
      Term& term = terms.emplace_back();
      term.coefficient = SaturatingMul(x.coefficient, y.coefficient);
      std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(),
                 std::back_inserter(term.atoms), Precedes);
    }
  }
  return Polynomial::FromTerms(std::move(terms));
}

std::optional<Term> DivideTerm(const Term& a, const Term& b) {
  if (a.atoms.size() < b.atoms.size()) return std::nullopt;
  Term quotient;
  size_t matched = 0;
  for (Expr atom : a.atoms) {
    if (matched < b.atoms.size() && atom == b.atoms[matched]) {
      ++matched;
    } else {
      quotient.atoms.push_back(atom);
    }
  }
  if (matched != b.atoms.size() || a.coefficient % b.coefficient != 0) return std::nullopt;
  quotient.coefficient = a.coefficient / b.coefficient;
  return quotient;
}

Term CommonFactor(const Term& a, const Term& b) {
  Term common{Gcd(a.coefficient, b.coefficient), {}};
  std::set_intersection(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                        std::back_inserter(common.atoms), Precedes);
  return common;
}

Division Divide(const Polynomial& a, const Polynomial& b) {
  if (!a.valid() || b.size() == 0) return {0, a};
  if (b.size() == 1) {
    std::vector<Term> quotient;
    std::vector<Term> remainder;
    for (const Term& term : a.terms()) {
      std::optional<Term> factor = DivideTerm(term, b.terms()[0]);
      (factor ? quotient : remainder).push_back(factor ? *factor : term);
    }
    return {Polynomial::FromTerms(std::move(quotient)),
            Polynomial::FromTerms(std::move(remainder))};
  }
  Division result{0, a};
  const Polynomial leading(b.terms()[0]);
  for (size_t step = 0; step < kMaxDegree; ++step) {
    const Polynomial factor = Divide(result.remainder, leading).quotient;
    if (factor.IsZero()) break;
    result = {result.quotient + factor, result.remainder - factor * b};
    if (!result.quotient.valid() || !result.remainder.valid()) return {0, a};
  }
  return result;
}

std::optional<Polynomial> DivideExactly(const Polynomial& a, const Polynomial& b) {
  Division division = Divide(a, b);
  if (b.size() == 0 || !division.remainder.IsZero()) return std::nullopt;
  return std::move(division.quotient);
}

Division ExtractMultiples(const Polynomial& a, const Polynomial& b) {
  Division whole = Divide(a, b);
  if (b.size() <= 1 || whole.remainder.IsZero() || whole.quotient.IsZero()) return whole;
  // A constant term may have been spent elsewhere: i*(n - 1) + (n - 1) - 1 has only -2.
  const auto has_new_term = [&](const Term& term) {
    return !term.atoms.empty() && !Holds(a, Polynomial(term));
  };
  if (std::ranges::none_of(whole.remainder.terms(), has_new_term)) return whole;
  Division result{0, a};
  for (const Term& term : whole.quotient.terms()) {
    const Polynomial factor(term);
    const Polynomial multiple = factor * b;
    if (Holds(result.remainder, multiple)) {
      result = {result.quotient + factor, result.remainder - multiple};
    }
  }
  return result;
}

Polynomial ReduceInequality(const Polynomial& p) {
  Wide divisor = 0;
  for (const Term& term : p.terms()) {
    if (!term.atoms.empty()) divisor = Gcd(divisor, term.coefficient);
  }
  if (divisor <= 1) return p;
  std::vector<Term> terms = p.terms();
  for (Term& term : terms) term.coefficient = FloorQuotient(term.coefficient, divisor);
  return Polynomial::FromTerms(std::move(terms));
}

Polynomial MapAtoms(const Polynomial& p, absl::FunctionRef<Expr(Expr)> map) {
  if (!p.valid()) return p;
  std::vector<Term> terms;
  for (const Term& term : p.terms()) {
    Polynomial product = term.coefficient;
    for (Expr atom : term.atoms) product = product * PolynomialOf(map(atom));
    if (!product.valid()) return product;
    terms.insert(terms.end(), product.terms().begin(), product.terms().end());
  }
  return Polynomial::FromTerms(std::move(terms));
}

const Polynomial& PolynomialOf(Expr expr) { return expr.node()->polynomial; }

Expr ToExpr(ExprContext& context, const Polynomial& p) {
  PLIANT_CHECK(p.valid());
  if (p.IsZero()) return context.Constant(0);
  absl::InlinedVector<Expr, 8> terms;
  for (const Term& term : p.terms()) {
    if (!FitsInt64(term.coefficient)) return ToExpr(context, SplitWideCoefficients(context, p));
    terms.push_back(TermToExpr(context, term));
  }
  return terms.size() == 1 ? terms[0] : Intern(ExprKind::kAdd, terms);
}

Expr Group(Expr expr) {
  const ExprKind kind = expr.kind();
  if (kind != ExprKind::kAdd && kind != ExprKind::kMul && kind != ExprKind::kConstant) return expr;
  return Intern(ExprKind::kFloorDiv, {expr, expr.context().Constant(1)});
}

bool IsGroup(Expr expr) { return expr.kind() == ExprKind::kFloorDiv && expr.operands()[1].Is(1); }

}  // namespace pliant::shape
