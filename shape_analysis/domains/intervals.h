// The interval domain: constant bounds on a value wherever it is defined.
//
// An interval may be too wide, never too narrow. Symbols lie within int64, and everything made from
// them is taken as an exact integer.
#ifndef PLIANT_SHAPE_ANALYSIS_DOMAINS_INTERVALS_H_
#define PLIANT_SHAPE_ANALYSIS_DOMAINS_INTERVALS_H_

#include "absl/functional/function_ref.h"
#include "shape_analysis/algebra/polynomial.h"
#include "shape_analysis/expr.h"
#include "shape_analysis/wide_integer.h"

namespace pliant::shape {

struct Scope;

// Both ends are included. A `min` of -kInfinity or a `max` of kInfinity is no bound.
struct Interval {
  Wide min = -kInfinity;
  Wide max = kInfinity;

  bool IsPoint() const { return min == max && FitsInt64(min); }
  bool Contains(Wide value) const { return min <= value && value <= max; }
};

Interval Intersect(Interval a, Interval b);

// Bounds each term by itself.
Interval SumOfTerms(const Polynomial& p, absl::FunctionRef<Interval(Expr)> interval_of_atom);

// These also use the scope's inequalities, and see that x - 4*(x // 4) is a remainder.
Interval IntervalOf(Scope& scope, const Polynomial& p);
Interval IntervalOf(Scope& scope, Expr expr);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_DOMAINS_INTERVALS_H_
