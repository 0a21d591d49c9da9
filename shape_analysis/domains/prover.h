// Proves polynomial inequalities from symbolic bounds, such as h*S + s < H*S for indices h and s.
//
// True means that the claim holds wherever the polynomial is defined. False means not proved: the
// search is cut off after a fixed amount of work.
#ifndef PLIANT_SHAPE_ANALYSIS_DOMAINS_PROVER_H_
#define PLIANT_SHAPE_ANALYSIS_DOMAINS_PROVER_H_

#include "shape_analysis/algebra/polynomial.h"

namespace pliant::shape {

struct Scope;

// The proof may assume that `positive` is at least 1.
bool ProvesNonNegative(Scope& scope, const Polynomial& p, const Polynomial& positive = 1);

bool ProvesNonZero(Scope& scope, const Polynomial& p);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_DOMAINS_PROVER_H_
