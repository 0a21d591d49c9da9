#include "compiler/limits.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/onnx/model_text.h"
#include "tests/compiler/onnx/outcome.h"

namespace pliant::onnx {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// `text` so many times, with $0 counting from 0 and $1 from 1.
std::string Repeat(int count, absl::string_view text, absl::string_view separator = " ") {
  std::vector<std::string> copies(count);
  for (int i = 0; i < count; ++i) copies[i] = absl::Substitute(text, i, i + 1);
  return absl::StrJoin(copies, separator);
}

Outcome Of(const std::string& inputs, const std::string& nodes, const std::string& output) {
  return Outcome(ParseModel(absl::StrCat("(", inputs, ") { ", nodes, " } (", output, ")")));
}

Outcome Slices(int count) {
  return Of("x0: f32[n], " + Repeat(count, "a$0: i64[1], b$0: i64[1]", ", "),
            Repeat(count, "x$1 = Slice(x$0, a$0, b$0)"), absl::StrCat("x", count));
}

// Each loop's value grows, so its body is imported twice.
Outcome NestedLoops(int depth) {
  std::string body = absl::StrCat("y", depth, " = Concat<axis=0>(v", depth, ", v0)");
  for (int i = depth; i-- > 0;) {
    body = absl::Substitute(
        "z$0 = Loop<body=(i$1: i64[], c$1: bool[], v$1: f32[k]) { $2 } (c$1, y$1)>(trips, _, v0) "
        "y$0 = Concat<axis=0>(z$0, v$0)",
        i, i + 1, body);
  }
  return Of("v0: f32[n], trips: i64[]", body, "y0");
}

TEST(LimitsTest, TooManyNodesAreRefused) {
  EXPECT_THAT(
      Of("x0: f32[1]", Repeat(kMaxNodes + 1, "x$1 = Relu(x$0)"), absl::StrCat("x", kMaxNodes + 1))
          .Ir(),
      HasSubstr(absl::StrCat("more than ", kMaxNodes, " nodes")));
}

TEST(LimitsTest, TooManyOperandsAreRefused) {
  const std::string many = Repeat(kMaxOperands + 1, "x$0", ", ");
  EXPECT_THAT(Of("x: f32[n]", "y = Concat<axis=0>(" + many + ")", "y").Ir(),
              HasSubstr(absl::StrCat("(Concat) has ", kMaxOperands + 1, " inputs")));
  EXPECT_THAT(Of("x: f32[n]", "y = Relu(x)", many).Ir(),
              HasSubstr(absl::StrCat("the model has ", kMaxOperands + 1, " outputs")));
}

TEST(LimitsTest, AWideConcatKeepsItsOrder) {
  constexpr int kCount = 300;
  const Outcome model = Of("x: f32[1]",
                           Repeat(kCount, "x$0 = Add(x, f32[]{$0})") + " y = Concat<axis=0>(" +
                               Repeat(kCount, "x$0", ", ") + ")",
                           "y");
  EXPECT_EQ(model.Run("f32[1]{1}"), absl::StrCat("f32[", kCount, "]{", Repeat(kCount, "$1"), "}"));
}

TEST(LimitsTest, ALargeExpressionGetsASymbolUntilTheWorkIsTooMuch) {
  EXPECT_THAT(Slices(50).Ir(), Not(StartsWith("refused")));
  EXPECT_THAT(Slices(1000).Ir(), HasSubstr("takes the work on shapes past"));
  const std::string mix = Repeat(
      300, "s$0 = Add(a$0, i64[]{$0}) d$0 = Sub(a$0, b$0) a$1 = Min(s$0, d$0) b$1 = Div(d$0, s$0)");
  EXPECT_THAT(Of("x: f32[n], y: f32[m]", "a0 = Shape(x) b0 = Shape(y) " + mix, "a300").Ir(),
              Not(StartsWith("refused")));
}

TEST(LimitsTest, ALimitPassedInABranchIsNoMereContradiction) {
  const std::string slices = Repeat(1000, "x$1 = Slice(x$0, a$0, b$0)");
  EXPECT_THAT(
      Of("c: bool[], x0: f32[n], " + Repeat(1000, "a$0: i64[1], b$0: i64[1]", ", "),
         "z = If<then_branch=() { " + slices + " } (x1000) else_branch=() { } (x0)>(c)", "z")
          .Ir(),
      HasSubstr("(Slice) takes the work on shapes past"));
}

TEST(LimitsTest, TrialImportsThatMultiplyAreRefused) {
  EXPECT_THAT(NestedLoops(5).Ir(), Not(StartsWith("refused")));
  EXPECT_THAT(NestedLoops(kMaxSubgraphNesting).Ir(), HasSubstr("steps that Pliant allows"));
}

}  // namespace
}  // namespace pliant::onnx
