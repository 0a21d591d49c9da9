// Lets tests write expressions as text.
#ifndef PLIANT_TESTS_SHAPE_ANALYSIS_READ_EXPR_H_
#define PLIANT_TESTS_SHAPE_ANALYSIS_READ_EXPR_H_

#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "shape_analysis/expr.h"
#include "shape_analysis/parse.h"

namespace pliant::shape {

// ParseExpr, where MAX and MIN stand for the ends of int64. Bad text fails the test.
inline Expr ReadExpr(ExprContext& context, absl::string_view text) {
  const absl::StatusOr<Expr> expr = ParseExpr(
      context,
      absl::StrReplaceAll(text, {{"MAX", "9223372036854775807"}, {"MIN", "-9223372036854775808"}}));
  EXPECT_TRUE(expr.ok()) << expr.status();
  return expr.value_or(context.Undefined());
}

}  // namespace pliant::shape

#endif  // PLIANT_TESTS_SHAPE_ANALYSIS_READ_EXPR_H_
