// Moves between the two spellings of a remainder, x % d and x - d*(x // d).
#ifndef PLIANT_SHAPE_ANALYSIS_ALGEBRA_REMAINDERS_H_
#define PLIANT_SHAPE_ANALYSIS_ALGEBRA_REMAINDERS_H_

#include "shape_analysis/algebra/polynomial.h"

namespace pliant::shape {

struct Scope;

// Turns d*(x // d) + x % d into x.
Polynomial MergeRemainders(Scope& scope, Polynomial p);

// Turns x - d*(x // d) into x % d, whose bounds are plain. The result has the value of `p`, but
// its atoms need not be canonical.
Polynomial ExposeRemainders(Scope& scope, Polynomial p);

// Writes `p` in the digits that its quotients suggest, even if that is no shorter: beside x // 32
// and x // 384, x becomes 384*(x // 384) + 32*((x // 32) % 12) + x % 32.
Polynomial ToDigits(Scope& scope, Polynomial p);

// Spells out again those remainders in `p` that `original` does not have.
Polynomial FromDigits(Scope& scope, const Polynomial& p, const Polynomial& original);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_ALGEBRA_REMAINDERS_H_
