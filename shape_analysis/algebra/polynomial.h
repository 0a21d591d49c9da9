// The normal form of sums and products: polynomials over atoms, with exact coefficients.
//
// An atom is any expression other than a constant, a sum or a product.
#ifndef PLIANT_SHAPE_ANALYSIS_ALGEBRA_POLYNOMIAL_H_
#define PLIANT_SHAPE_ANALYSIS_ALGEBRA_POLYNOMIAL_H_

#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "shape_analysis/expr.h"
#include "shape_analysis/wide_integer.h"

namespace pliant::shape {

// Atoms in canonical order. A power repeats its atom.
using Monomial = absl::InlinedVector<Expr, 3>;

struct Term {
  Wide coefficient = 0;
  Monomial atoms;
};

// A polynomial that would be too large, or that is made from an undefined expression, is invalid.
// Like a NaN it spreads through arithmetic, and nothing is known about it.
class Polynomial {
 public:
  Polynomial();
  Polynomial(Wide constant);
  explicit Polynomial(Term term);
  Polynomial(const Polynomial& other);
  Polynomial(Polynomial&& other) noexcept;
  Polynomial& operator=(const Polynomial& other);
  Polynomial& operator=(Polynomial&& other) noexcept;
  ~Polynomial();

  static Polynomial Atom(Expr atom);
  static Polynomial FromTerms(std::vector<Term> terms);
  static Polynomial Invalid();

  bool valid() const { return valid_; }

  // Highest degree first, so a constant comes last. No coefficient is 0.
  const std::vector<Term>& terms() const { return terms_; }
  size_t size() const { return terms_.size(); }
  bool IsZero() const { return valid_ && terms_.empty(); }
  std::optional<Wide> constant() const;
  Wide constant_term() const;
  bool LeadsNegative() const { return !terms_.empty() && terms_[0].coefficient < 0; }

  // The atom, if this is `k*atom + c` with constant k and c. Otherwise null.
  Expr SoleAtom() const;

  // Each once, and every atom before those that it is made from.
  std::vector<Expr> Atoms() const;
  bool Has(ExprKind atom_kind) const;

  // The greatest term that divides every term. Its coefficient is positive.
  Term CommonFactor() const;

 private:
  std::vector<Term> terms_;
  bool valid_ = true;
};

Polynomial operator+(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a);

// dividend == quotient * divisor + remainder, as polynomials.
struct Division {
  Polynomial quotient;
  Polynomial remainder;
};

std::optional<Term> DivideTerm(const Term& a, const Term& b);
Term CommonFactor(const Term& a, const Term& b);

// Long division: the leading term of `b` divides no term of the remainder.
Division Divide(const Polynomial& a, const Polynomial& b);
std::optional<Polynomial> DivideExactly(const Polynomial& a, const Polynomial& b);

// Takes out only the multiples of `b` that `a` visibly holds, so the remainder has no new terms.
Division ExtractMultiples(const Polynomial& a, const Polynomial& b);

// The simplest polynomial that is at least 0 exactly where `p` is: 4*x - 6 gives x - 2.
Polynomial ReduceInequality(const Polynomial& p);

Polynomial MapAtoms(const Polynomial& p, absl::FunctionRef<Expr(Expr)> map);

// The reference stays valid as long as the context.
const Polynomial& PolynomialOf(Expr expr);

// Applies no rule. `p` must be valid.
Expr ToExpr(ExprContext& context, const Polynomial& p);

// An atom with the value of `expr`, which keeps it from being multiplied out: `expr // 1`.
Expr Group(Expr expr);
bool IsGroup(Expr expr);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_ALGEBRA_POLYNOMIAL_H_
