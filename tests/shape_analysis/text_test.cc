// Printing and parsing.
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "shape_analysis/expr.h"
#include "shape_analysis/parse.h"
#include "tests/shape_analysis/read_expr.h"

namespace pliant::shape {
namespace {

TEST(TextTest, AnyNameSurvives) {
  ExprContext context;
  for (const char* name : {"seq", "past + seq", "", "0", "min", "a`b\\x41", "line\nbreak", "größe",
                           "$x", "undefined", "#0"}) {
    for (Expr symbol :
         {context.Dim(name), context.Value(name), context.Index(name, context.Dim(name))}) {
      const std::string text = (2 * symbol + 1).ToString();
      EXPECT_EQ(text.find('\n'), std::string::npos);
      EXPECT_TRUE(ReadExpr(context, text) == 2 * symbol + 1) << text;
    }
  }
}

TEST(TextTest, OrderDoesNotDependOnCreation) {
  ExprContext first;
  ExprContext second;
  ReadExpr(second, "z + y + max(y, z) + x");
  const char* text = "max(z, y)*x + min(x, y) + z*y";
  EXPECT_EQ(ReadExpr(first, text).ToString(), ReadExpr(second, text).ToString());
}

TEST(TextTest, CanonicalTextIsAFixedPoint) {
  ExprContext context;
  for (const char* text : {"-(a // 2)", "b - a // 2", "3*(a % b)", "a - 9223372036854775808",
                           "-9223372036854775808*a", "(a == b) + 1", "a + b <= 1024", "a + 2 <= b",
                           "c == 1 && (a == 1 || b == 1)", "(a - b) // (2*c)"}) {
    EXPECT_EQ(ReadExpr(context, text).ToString(), text);
  }
}

TEST(TextTest, RefusesBadText) {
  const std::string deep(100000, '(');
  const struct {
    const char* text;
    const char* cause;
  } rows[] = {
      {"", "a number, a name or '('"},
      {"a +", "at offset 3"},
      {"a b", "an operator or the end"},
      {"(a", "')'"},
      {"`a", "'`'"},
      {"a / b", "an operator"},
      {"9223372036854775808", "fits int64"},
      {"-9223372036854775809", "fits int64"},
      {"pow(a, 2)", "'pow'"},
      {"min(a)", "'min' with 1"},
      {"#0", "an earlier definition"},
      {deep.c_str(), "less nesting"},
  };
  ExprContext context;
  for (const auto& [text, cause] : rows) {
    EXPECT_THAT(ParseExpr(context, text).status().ToString(), testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace pliant::shape
