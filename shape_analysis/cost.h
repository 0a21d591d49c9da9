// What expressions cost, for a caller that must refuse to build them without end.
//
// Every measure depends on the operations alone, so it is the same on any machine.
#ifndef PLIANT_SHAPE_ANALYSIS_COST_H_
#define PLIANT_SHAPE_ANALYSIS_COST_H_

#include <cstdint>

#include "shape_analysis/expr.h"

namespace pliant::shape {

// The steps taken so far in building, simplifying and proving. A step is about one term looked at.
int64_t StepsTaken(ExprContext& context);
void CountSteps(ExprContext& context, int64_t steps);

// Whether `expr` has at most so many distinct subexpressions. Takes time in proportion to `parts`.
bool HasAtMostParts(Expr expr, int parts);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_COST_H_
