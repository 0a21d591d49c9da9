// The congruence domain: what a value leaves when divided by a constant.
//
// A modulus may be too small, never too large. One that would overflow gives way to a divisor.
#ifndef PLIANT_SHAPE_ANALYSIS_DOMAINS_DIVISIBILITY_H_
#define PLIANT_SHAPE_ANALYSIS_DOMAINS_DIVISIBILITY_H_

#include "shape_analysis/algebra/polynomial.h"
#include "shape_analysis/expr.h"
#include "shape_analysis/wide_integer.h"

namespace pliant::shape {

struct Scope;

// The value is modulus * k + remainder for some integer k. Modulus 1 says nothing, and modulus 0
// gives the value itself.
struct Congruence {
  Wide modulus = 1;
  Wide remainder = 0;

  Wide Divisor() const { return Gcd(modulus, remainder); }
};

Congruence CongruenceOf(Scope& scope, const Polynomial& p);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_DOMAINS_DIVISIBILITY_H_
