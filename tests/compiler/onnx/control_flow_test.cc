#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/onnx/outcome.h"

namespace pliant::onnx {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(IfTest, OneThatFactsDecideIsInlined) {
  const char* text = R"((x: f32[n]) {
    n = Size(x)
    c = Less(n, i64[]{3})
    y = If<then_branch=() { a = Neg(x) } (a) else_branch=() { b = Abs(x) } (b)>(c)
  } (y))";
  EXPECT_THAT(Outcome(text).Ir(), HasSubstr("binds <>"));
  EXPECT_EQ(Outcome(text).Run("f32[3]{1 -2 3}"), "f32[3]{1 2 3}");
  const Outcome decided(text, 18, {.dims = {{"n", 0, 2}}});
  EXPECT_THAT(decided.Ir(), Not(HasSubstr("pl.if")));
  EXPECT_EQ(decided.Run("f32[1]{1}"), "f32[1]{-1}");
}

TEST(IfTest, AFactStaysInItsBranch) {
  const Outcome model(R"((x: f32[n], c: bool[]) {
    y = If<then_branch=() { a = Reshape(x, i64[1]{2}) } (a)
           else_branch=() { b = Concat<axis=0>(x, x) } (b)>(c)
    n = Size(x)
  } (y, n))");
  EXPECT_EQ(model.Run("f32[2]{1 2} bool[]{1}"), "f32[2]{1 2} i64[]{2}");
  EXPECT_EQ(model.Run("f32[1]{1} bool[]{0}"), "f32[2]{1 1} i64[]{1}");
  EXPECT_THAT(model.Run("f32[1]{1} bool[]{1}"), StartsWith("failed: node 'a' (Reshape)"));
}

TEST(IfTest, AnImpossibleBranchFailsOnlyWhenTaken) {
  const Outcome model(R"((x: f32[2], c: bool[]) {
    y = If<then_branch=() { a = Reshape(x, i64[1]{3}) } (a) else_branch=() { b = Neg(x) } (b)>(c)
  } (y))");
  EXPECT_EQ(model.Run("f32[2]{1 2} bool[]{0}"), "f32[2]{-1 -2}");
  EXPECT_THAT(model.Run("f32[2]{1 2} bool[]{1}"),
              StartsWith("failed: node 'a' (Reshape) cannot reshape 2 elements"));
}

TEST(IfTest, ARankThatDependsOnASizeIsAssumed) {
  const char* text = R"((x: f32[n], z: f32[m]) {
    n = Size(x)
    m = Size(z)
    c = Equal(n, m)
    y = If<then_branch=() { a = Flatten(x) } (a) else_branch=() { b = Neg(x) } (b)>(c)
  } (y))";
  EXPECT_EQ(Outcome(text).Run("f32[1]{1} f32[1]{2}"), "f32[1,1]{1}");
  EXPECT_THAT(Outcome(text).Run("f32[1]{1} f32[0]{}"),
              HasSubstr("was compiled for 1 as its condition"));
  EXPECT_EQ(Outcome(text, 18, {.assume = "q0=0"}).Run("f32[1]{1} f32[0]{}"), "f32[1]{-1}");
}

TEST(LoopTest, OnlyDimsThatChangeBecomeSymbols) {
  const Outcome model(R"((x: f32[n,1], trips: i64[]) {
    y = Loop<body=(i, go, v) { w = Concat<axis=0>(v, x) } (go, w)>(trips, _, x)
  } (y))");
  EXPECT_THAT(model.Ir(), testing::ContainsRegex("f32\\[carried[0-9]+, 1\\]"));
  EXPECT_EQ(model.Run("f32[1,1]{7} i64[]{2}"), "f32[3,1]{7 7 7}");
  EXPECT_EQ(model.Run("f32[1,1]{7} i64[]{-1}"), "f32[1,1]{7}");
}

TEST(LoopTest, StacksUntilItsConditionFails) {
  const Outcome model(R"((x: f32[], start: bool[]) {
    y all = Loop<body=(i, go, v) { w = Add(v, v) more = Less(w, f32[]{8}) } (more, w, i)>(
        _, start, x)
  } (y, all))");
  EXPECT_EQ(model.Run("f32[]{1} bool[]{1}"), "f32[]{8} i64[3]{0 1 2}");
  EXPECT_EQ(model.Run("f32[]{1} bool[]{0}"), "f32[]{1} i64[0]{}");
}

TEST(LoopTest, StackedValuesMustKeepTheirDims) {
  const Outcome model(R"((x: f32[n], trips: i64[]) {
    y = Loop<body=(i, go) {
      start = Unsqueeze(i, i64[1]{0})
      end = Add(start, i64[]{2})
      window = Slice(x, start, end)
    } (go, window)>(trips, _)
  } (y))");
  EXPECT_EQ(model.Run("f32[3]{1 2 3} i64[]{2}"), "f32[2,2]{1 2 2 3}");
  EXPECT_THAT(model.Run("f32[3]{1 2 3} i64[]{3}"), HasSubstr("of size 1 on one of size 2"));
}

TEST(LoopTest, AnImpossibleBodyFailsOnlyWhenItRuns) {
  const Outcome model(R"((x: f32[2], trips: i64[]) {
    y = Loop<body=(i, go, v) { w = Add(v, f32[3]{1 2 3}) } (go, w)>(trips, _, x)
  } (y))");
  EXPECT_EQ(model.Run("f32[2]{1 2} i64[]{0}"), "f32[2]{1 2}");
  EXPECT_THAT(model.Run("f32[2]{1 2} i64[]{1}"), StartsWith("failed: node 'w' (Add)"));
}

TEST(LoopTest, ABodyThatNeverRunsStillGivesTheTypeOfItsStack) {
  const Outcome model(R"((x: f32[n]) {
    y = Loop<body=(i, go) { w = Neg(x) } (go, w)>(i64[]{0}, _)
  } (y))");
  EXPECT_EQ(model.Run("f32[2]{1 2}"), "f32[0,2]{}");
}

TEST(LoopTest, ACarriedRankMayChangeInTheFirstIteration) {
  const Outcome model(R"((x: f32[2], trips: i64[]) {
    y = Loop<body=(i, go, v) { w = Flatten(v) } (go, w)>(trips, _, x)
  } (y))");
  EXPECT_EQ(model.Run("f32[2]{1 2} i64[]{3}"), "f32[2,1]{1 2}");
  const Outcome growing(R"((x: f32[2], trips: i64[]) {
    y = Loop<body=(i, go, v) { w = Unsqueeze(v, i64[1]{0}) } (go, w)>(trips, _, x)
  } (y))");
  EXPECT_THAT(growing.Run("f32[2]{1 2} i64[]{3}"),
              ::testing::AnyOf(StartsWith("refused"), StartsWith("failed")));
}

}  // namespace
}  // namespace pliant::onnx
