// Decides in which direction an equation is applied. Private to this library.
#ifndef PLIANT_SHAPE_ANALYSIS_ALGEBRA_EQUATIONS_H_
#define PLIANT_SHAPE_ANALYSIS_ALGEBRA_EQUATIONS_H_

#include <optional>

#include "shape_analysis/algebra/polynomial.h"
#include "shape_analysis/domains/scope.h"

namespace pliant::shape {

// The rewrite that p == 0 stands for: a symbol to replace if one can be solved for, and otherwise
// the term that is greatest in a well-founded order. Absent if `p` uses an index.
std::optional<Rewrite> Orient(const Polynomial& p);

// The symbol that `rewrite` removes altogether, or null.
Expr ReplacedSymbol(const Rewrite& rewrite);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_ALGEBRA_EQUATIONS_H_
