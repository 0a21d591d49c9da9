#include <utility>

#include "shape_analysis/algebra/remainders.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {

Expr MakeSum(Scope& scope, Polynomial p) {
  p = MergeRemainders(scope, std::move(p));
  if (!p.valid() || !FitsInt64(p.constant().value_or(0))) return scope.context.Undefined();
  return ToExpr(scope.context, p);
}

Expr MakeProduct(Scope& scope, Expr a, Expr b) {
  const Polynomial& x = PolynomialOf(a);
  const Polynomial& y = PolynomialOf(b);
  Polynomial product = x * y;
  if (!product.valid() && x.valid() && y.valid() && !(a.constant() && b.constant())) {
    product = PolynomialOf(Group(a)) * PolynomialOf(Group(b));
  }
  return MakeSum(scope, std::move(product));
}

}  // namespace pliant::shape
