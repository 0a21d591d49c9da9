// Each kind of step, with and without guard pages.
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/runtime/program_builder.h"

namespace pliant {
namespace {

using ::testing::HasSubstr;

class StepsTest : public ::testing::TestWithParam<GuardPages> {
 protected:
  std::unique_ptr<Model> Load() { return b_.Load({.threads = 2, .guard_pages = GetParam()}); }

  ProgramBuilder b_;
  uint32_t n_ = b_.Symbol("n");
  uint32_t x_ = b_.Input("x", {n_});
};

TEST_P(StepsTest, KernelsPassValuesThroughTheArena) {
  const uint32_t first = b_.Arena(n_);
  const uint32_t second = b_.Arena(n_);
  b_.Affine(x_, first, n_, 2, 0);
  b_.Affine(first, second, n_, 1, 1);
  b_.Copy(first, b_.Output(n_), n_);
  b_.Copy(second, b_.Output(n_), n_);
  const auto model = Load();
  EXPECT_EQ(Call(*model, {{5}}), "10 | 11");
  EXPECT_EQ(Call(*model, {{}}), " | ");
  EXPECT_EQ(Call(*model, {{1, 2, 3, 4, 5, 6, 7, 8, 9}}),
            "2 4 6 8 10 12 14 16 18 | 3 5 7 9 11 13 15 17 19");
}

TEST_P(StepsTest, LaunchesShareAWorkspace) {
  proto::Kernel& kernel = b_.Kernel({x_}, b_.Output(n_));
  const uint32_t workspace = b_.Constant(2);
  const uint32_t scratch = b_.Constant(24);
  proto::Version& version = b_.Version(kernel, kRelay, {0, workspace, 0, scratch}, n_);
  version.set_workspace_bytes(b_.Times(n_, 8));
  version.mutable_launches(0)->set_scratch_bytes(scratch);
  proto::Launch& second = *version.add_launches() = version.launches(0);
  second.set_scalars(0, workspace);
  second.set_scalars(1, 1);
  EXPECT_EQ(Call(*Load(), {{4, 5, 6}}), "4 5 6");
}

TEST_P(StepsTest, AFaultFailsOneCall) {
  const uint32_t table = b_.Weight({10, 20, 30});
  proto::Kernel& kernel = b_.Kernel({table, x_}, b_.Output(n_));
  b_.Version(kernel, kGather, {b_.Constant(3)}, n_);
  kernel.add_faults()->set_origin("node '{1}' (Gather)");
  kernel.mutable_faults(0)->set_message("has index {0} for {1} rows");
  b_.Check(b_.AtMost(n_, 3), "fails later", {}, &b_.Evaluate());
  const auto model = Load();
  EXPECT_THAT(Call(*model, {{0, 7, 8, 9}}),
              HasSubstr("node '{1}' (Gather) has index 7 for 3 rows"));
  EXPECT_THAT(Call(*model, {{0, 0, 0, 0}}), HasSubstr("fails later"));
  EXPECT_EQ(Call(*model, {{2, 0}}), "30 10");
}

TEST_P(StepsTest, DataDecidesASize) {
  const uint32_t count = b_.Symbol("count");
  b_.Bind(x_, count);
  b_.Check(b_.AtMost(count, 3), "takes {0} of 3", {count}, &b_.Evaluate());
  const uint32_t pooled = b_.Pool();
  b_.Allocate(pooled, count);
  b_.Affine(b_.Weight({1, 2, 3}), pooled, count, 3, 0);
  b_.Copy(pooled, b_.Output(count), count);
  b_.Step().mutable_release()->set_buffer(pooled);
  const auto model = Load();
  EXPECT_EQ(Call(*model, {{2}}), "3 6");
  EXPECT_EQ(Call(*model, {{0}}), "");
  EXPECT_THAT(Call(*model, {{4}}), HasSubstr("takes 4 of 3; pass inputs whose shapes and values"));
  EXPECT_THAT(Call(*model, {{-1}}), HasSubstr("negative size, -8"));
  EXPECT_THAT(Call(*model, {{}}), HasSubstr("uses 8 bytes of buffer 0, which has 0"));
}

TEST_P(StepsTest, ABranchRunsOneSideWithItsChecks) {
  const uint32_t result = b_.Pool();
  const uint32_t size = b_.Symbol("size");
  const uint32_t fewer = b_.Plus(n_, -2);
  const uint32_t middle = b_.Arena(fewer);  // Negative unless the second side runs
  proto::Branch& branch = *b_.Step().mutable_branch();
  branch.set_condition(b_.AtMost(n_, 2));
  b_.AddStepsTo(branch.mutable_then_steps());
  b_.Allocate(result, n_);
  b_.Affine(x_, result, n_, -1, 0);
  b_.Assign({size}, {n_});
  b_.AddStepsTo(branch.mutable_else_steps());
  b_.Check(b_.Expr(proto::Expr::MOD, {n_, b_.Constant(2)}), "needs an odd size", {},
           &b_.Evaluate());
  b_.Affine(x_, middle, fewer, 1, 100);
  b_.Allocate(result, fewer);
  b_.Copy(middle, result, fewer);
  b_.Assign({size}, {fewer});
  b_.AddStepsTo(nullptr);
  b_.Evaluate();
  b_.Copy(result, b_.Output(size), size);
  const auto model = Load();
  EXPECT_EQ(Call(*model, {{1}}), "-1");
  EXPECT_EQ(Call(*model, {{1, 2}}), "-1 -2");
  EXPECT_EQ(Call(*model, {{1, 2, 3}}), "101");
  EXPECT_THAT(Call(*model, {{1, 2, 3, 4}}), HasSubstr("needs an odd size"));
}

TEST_P(StepsTest, ALoopCarriesAndAppends) {
  const uint32_t left = b_.Symbol("left");
  const uint32_t carried = b_.Pool();
  const uint32_t next = b_.Pool();
  const uint32_t history = b_.Pool();
  b_.Assign({left}, {n_});
  b_.Allocate(carried, 1);
  b_.Copy(b_.Weight({1}), carried, 1);
  proto::Loop& loop = *b_.Step().mutable_loop();
  loop.set_condition(left);
  b_.AddStepsTo(loop.mutable_steps());
  b_.Evaluate();
  b_.Allocate(next, 1);
  b_.Affine(carried, next, 1, 2, 0);
  proto::Append& append = *b_.Step().mutable_append();
  append.set_from(next);
  append.set_to(history);
  append.set_bytes(b_.Constant(8));
  proto::Move& move = *b_.Step().mutable_move();
  move.set_from(next);
  move.set_to(carried);
  b_.Assign({left}, {b_.Plus(left, -1)});
  b_.AddStepsTo(nullptr);
  b_.Copy(carried, b_.Output(1), 1);
  b_.Copy(history, b_.Output(n_), n_);
  const auto model = Load();
  EXPECT_EQ(Call(*model, {Ints(9)}), "512 | 2 4 8 16 32 64 128 256 512");
  EXPECT_EQ(Call(*model, {Ints(0)}), "1 | ");
  EXPECT_EQ(Call(*model, {Ints(2)}), "4 | 2 4");
}

TEST_P(StepsTest, AssignSetsAllSymbolsAtOnce) {
  const uint32_t p = b_.Symbol("p");
  const uint32_t q = b_.Symbol("q");
  b_.Assign({p, q}, {b_.Constant(10), b_.Constant(3)});
  b_.Assign({p, q}, {q, p});
  b_.Version(b_.Kernel({x_}, b_.Output(n_)), kAffine, {p, q}, n_);
  EXPECT_EQ(Call(*Load(), {{2}}), "16");
}

TEST_P(StepsTest, CallsTheLibrary) {
  proto::Launch& launch = b_.LibraryLaunch(b_.Kernel({x_}, b_.Output(n_)));
  launch.set_scratch_bytes(b_.Times(n_, 8));
  proto::ArgSortCall& sort = *launch.mutable_call()->mutable_arg_sort();
  sort.set_dtype(proto::INT64);
  sort.set_length(n_);
  sort.set_inner(1);
  sort.set_count(n_);
  proto::TruePositionsCall& search =
      *b_.LibraryLaunch(b_.Kernel({x_}, b_.Output(n_))).mutable_call()->mutable_true_positions();
  search.set_bools(b_.Times(n_, 8));
  search.set_positions(n_);
  EXPECT_EQ(Call(*Load(), {{3, 1, 2}}), "1 2 0 | 0 8 16");
  search.set_positions(b_.Expr(proto::Expr::FLOOR_DIV, {n_, 0}));
  EXPECT_THAT(Call(*Load(), {{3, 1, 2}}), HasSubstr("divides by zero"));
}

TEST_P(StepsTest, AnEmptyLaunchReadsNoOtherSize) {
  const uint32_t quotient = b_.Expr(proto::Expr::FLOOR_DIV, {b_.Constant(6), n_});
  b_.Version(b_.Kernel({x_}, b_.Output(n_)), kAffine, {quotient, 0}, n_);
  const auto model = Load();
  EXPECT_EQ(Call(*model, {{}}), "");
  EXPECT_EQ(Call(*model, {{1, 2}}), "3 6");
}

TEST_P(StepsTest, ImpossibleSizesAreErrors) {
  const uint32_t size = b_.Symbol("size");
  b_.Arena(b_.Times(b_.Times(b_.Plus(n_, -1), int64_t{1} << 30), int64_t{1} << 29));
  b_.Bind(x_, size);
  b_.Evaluate();
  b_.Allocate(b_.Pool(), b_.Expr(proto::Expr::MOD, {size, b_.Constant(int64_t{1} << 58)}));
  b_.Output(size);
  const auto model = Load();
  EXPECT_THAT(Call(*model, {{0, 0}}), HasSubstr("out of memory"));
  EXPECT_THAT(Call(*model, {{0, 0, 0}}),
              HasSubstr("64 bits or divides by zero (input 'x' has n = 3"));
  EXPECT_THAT(Call(*model, {{int64_t{1} << 57}}), HasSubstr("out of memory"));
  EXPECT_THAT(Call(*model, {{int64_t{1} << 58}}), HasSubstr("bytes for output 'y1'"));
  EXPECT_THAT(Call(*model, {{int64_t{1} << 62}}), HasSubstr("overflows 64 bits"));
  EXPECT_EQ(Call(*model, {{0}}), "");
}

INSTANTIATE_TEST_SUITE_P(Guards, StepsTest,
                         ::testing::Values(GuardPages::kOff, GuardPages::kAfter,
                                           GuardPages::kBefore));

// Reads one element outside an input, a weight or a buffer in the arena.
void Stray(GuardPages guard, int source) {
  ProgramBuilder b;
  const uint32_t sources[] = {b.Input("x", {1}), b.Weight({1}), b.Arena(1)};
  const uint32_t shift = b.Constant(guard == GuardPages::kAfter ? 1 : -1);
  b.Version(b.Kernel({sources[source]}, b.Output(1)), kRelay, {0, 1, shift, 0}, 1);
  Call(*b.Load({.threads = 1, .guard_pages = guard}), {{1}});
}

TEST(GuardPagesDeathTest, StopAKernelThatStrays) {
  for (const GuardPages guard : {GuardPages::kAfter, GuardPages::kBefore}) {
    for (int source = 0; source < 3; ++source) EXPECT_DEATH(Stray(guard, source), "^$");
  }
}

}  // namespace
}  // namespace pliant
