// The constructors of expr.h, simplifying by the facts of a scope. Private to this library.
#ifndef PLIANT_SHAPE_ANALYSIS_RULES_RULES_H_
#define PLIANT_SHAPE_ANALYSIS_RULES_RULES_H_

#include "absl/functional/function_ref.h"
#include "shape_analysis/algebra/polynomial.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

struct Scope;

// arithmetic.cc. An invalid polynomial, or a constant beyond int64, is undefined.
Expr MakeSum(Scope& scope, Polynomial p);
Expr MakeProduct(Scope& scope, Expr a, Expr b);

// division.cc
Expr MakeFloorDiv(Scope& scope, Expr a, Expr b);
Expr MakeMod(Scope& scope, Expr a, Expr b);

// choice.cc. `kind` is kMin or kMax.
Expr MakeExtremum(Scope& scope, ExprKind kind, Expr a, Expr b);
Expr MakeBroadcast(Scope& scope, Expr a, Expr b);
Expr MakeSelect(Scope& scope, Expr condition, Expr a, Expr b);

// comparison.cc
Expr MakeIsZero(Scope& scope, const Polynomial& p);
Expr MakeNonNegative(Scope& scope, const Polynomial& p);

// logic.cc. `kind` is kAnd or kOr. An operand that is no condition stands for `operand != 0`.
Expr MakeCondition(Scope& scope, Expr expr);
Expr MakeNot(Scope& scope, Expr condition);
Expr MakeJunction(Scope& scope, ExprKind kind, Expr a, Expr b);

// The `p` of a condition `p == 0` and of a condition `p != 0`, or null.
Expr ZeroOperand(Expr condition);
Expr NonZeroOperand(Expr condition);

// simplify.cc: `expr`, which has operands, made again from what `map` gives for its parts.
Expr Rebuild(Scope& scope, Expr expr, absl::FunctionRef<Expr(Expr)> map);

// simplify.cc: applies all the facts of `scope` throughout `expr`.
Expr Simplify(Scope& scope, Expr expr);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_RULES_RULES_H_
