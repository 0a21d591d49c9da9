// Replacing the symbols of an expression, by other expressions or by numbers.
#ifndef PLIANT_SHAPE_ANALYSIS_SUBSTITUTE_H_
#define PLIANT_SHAPE_ANALYSIS_SUBSTITUTE_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

using Substitution = absl::flat_hash_map<Expr, Expr>;
using Assignment = absl::flat_hash_map<Expr, int64_t>;

// Replaces all the given symbols at once, and simplifies.
Expr Substitute(Expr expr, const Substitution& replacements);

// Absent where `expr` is undefined or needs a symbol that has no value.
std::optional<int64_t> Evaluate(Expr expr, const Assignment& values);

// The `stride` for which expr == stride * symbol + rest, where neither uses `symbol`. It is 0 if
// `expr` does not use `symbol`, and absent if `expr` is not linear in it.
std::optional<Expr> StrideAlong(Expr expr, Expr symbol);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_SUBSTITUTE_H_
