// Reads the text that Expr::ToString writes.
#ifndef PLIANT_SHAPE_ANALYSIS_PARSE_H_
#define PLIANT_SHAPE_ANALYSIS_PARSE_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

// A bare name is a dim and `$name` is a value. A name that is no identifier stands in backticks.
absl::StatusOr<Expr> ParseExpr(ExprContext& context, absl::string_view text);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_PARSE_H_
