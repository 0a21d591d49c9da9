#include "ir/indexing.h"

#include "gmock/gmock.h"
#include "shape_analysis/substitute.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant::ir {
namespace {

using shape::Dims;
using shape::Expr;

constexpr char kModel[] = R"(
pl.model(%x "x": f32[a, b, c], %fill "fill": f32[], %one "one": f32[1, m, c],
         %i "i": i64[c, a]) -> [] {
  %t = pl.transpose [2, 0, 1] %x : (f32[a, b, c]) -> f32[c, a, b]
  %s = pl.slice from <1, "a - 1", 0> by <2, -1, 1> %t : (f32[c, a, b]) -> f32["c // 2", a, b]
  %r = pl.reshape %s : (f32["c // 2", a, b]) -> f32["c // 2", "a*b"]
  %p = pl.pad low <1, 0, b> %x, %fill : (f32[a, b, c], f32[]) -> f32["a + 1", b, "b + c"]
  %c = pl.concat 1 %x, %x, %x : (f32[a, b, c], f32[a, b, c], f32[a, b, c]) -> f32[a, "3*b", c]
  %b = pl.broadcast %one : (f32[1, m, c]) -> f32[a, b, c]
  %g = pl.gather [1, -1, 0] %x, %i : (f32[a, b, c], i64[c, a]) -> f32[c, a]
  %sum = pl.reduce sum [0, 2] %x : (f32[a, b, c]) -> f32[1, b, 1]
  pl.yield
})";

class IndexingTest : public ::testing::Test {
 protected:
  template <typename Op>
  Op Find() {
    return *parsed_.model().getBody()->getOps<Op>().begin();
  }
  template <typename Op>
  Index Read(int operand) {
    return indexing_.OperandIndex(Find<Op>()->getOpOperand(operand), {i_, j_, k_});
  }
  Expr N(int64_t value) { return exprs_.Constant(value); }

  ParsedModel parsed_{kModel};
  shape::ExprContext& exprs_ = ExprsOf(parsed_.model().getContext());
  shape::ConstraintGraph facts_{exprs_};
  Indexing indexing_{facts_};
  const Expr a_ = exprs_.Dim("a"), b_ = exprs_.Dim("b"), c_ = exprs_.Dim("c");
  const Expr i_ = indexing_.NewVariable(a_), j_ = indexing_.NewVariable(b_),
             k_ = indexing_.NewVariable(c_);
};

TEST_F(IndexingTest, VariablesAreDistinctUnlessTheyCanOnlyBeZero) {
  EXPECT_NE(indexing_.NewVariable(a_), i_);
  EXPECT_EQ(indexing_.NewVariable(N(1)), N(0));
  EXPECT_TRUE(facts_.Proves(shape::Less(i_, a_)));
}

TEST_F(IndexingTest, FlattensInRowMajorOrder) {
  EXPECT_EQ(indexing_.Flatten({i_, j_, k_}, {a_, b_, c_}), i_ * b_ * c_ + j_ * c_ + k_);
  EXPECT_EQ(indexing_.Flatten({}, {}), N(0));
}

TEST_F(IndexingTest, AReshapeLeavesUnrelatedAxesAlone) {
  EXPECT_EQ(indexing_.Reshape({i_, j_, k_}, {a_, b_, c_}, {N(1), a_ * b_, N(1), c_}),
            (Index{N(0), i_ * b_ + j_, N(0), k_}));
}

TEST_F(IndexingTest, AReshapeUsesCollapseEquality) {
  const Expr tokens = exprs_.Dim("tokens");
  ASSERT_TRUE(facts_.Require(shape::Equal(tokens, a_ * b_), "a test").ok());
  EXPECT_EQ(indexing_.Reshape({i_, j_, k_}, {a_, b_, c_}, {tokens, c_}), (Index{i_ * b_ + j_, k_}));
}

TEST_F(IndexingTest, AReshapeAndItsInverseCancel) {
  const Dims from = {a_, b_, c_};
  for (const Dims& to : {Dims{a_ * b_ * c_}, Dims{a_, b_ * c_}, Dims{c_, b_, a_}}) {
    const Index there = indexing_.Reshape({i_, j_, k_}, from, to);
    EXPECT_EQ(indexing_.Flatten(there, to), indexing_.Flatten({i_, j_, k_}, from));
    EXPECT_EQ(indexing_.Reshape(there, to, from), (Index{i_, j_, k_}));
  }
}

TEST_F(IndexingTest, AReshapeKeepsEveryPositionAndStaysInBounds) {
  const std::vector<Dims> shapes = {{N(24)},
                                    {N(2), N(3), N(4)},
                                    {N(4), N(1), N(6)},
                                    {N(1), N(3), N(2), N(2), N(2), N(1)},
                                    {N(6), N(4)}};
  const Expr flat = indexing_.NewVariable(N(24));
  for (const Dims& from : shapes) {
    for (const Dims& to : shapes) {
      const Index index = indexing_.Reshape(indexing_.Reshape(flat, N(24), from), from, to);
      for (int64_t position = 0; position < 24; ++position) {
        int64_t rest = position;
        for (size_t axis = to.size(); axis-- > 0;) {
          const int64_t size = to[axis].constant().value_or(1);
          EXPECT_EQ(shape::Substitute(index[axis], {{flat, N(position)}}), N(rest % size));
          rest /= size;
        }
      }
    }
  }
}

TEST_F(IndexingTest, EachIndexOpReadsItsOperand) {
  EXPECT_EQ(Read<TransposeOp>(0), (Index{j_, k_, i_}));
  EXPECT_EQ(Read<SliceOp>(0), (Index{2 * i_ + 1, a_ - 1 - j_, k_}));
  EXPECT_EQ(Read<PadOp>(0), (Index{i_ - 1, j_, k_ - b_}));
  EXPECT_EQ(Read<PadOp>(1), Index{});
  EXPECT_EQ(Read<ConcatOp>(0), (Index{i_, j_, k_}));
  EXPECT_EQ(Read<ConcatOp>(2), (Index{i_, j_ - 2 * b_, k_}));
  EXPECT_EQ(indexing_.GatheredIndex(Find<GatherOp>(), {k_, i_}, j_), (Index{i_, j_, k_}));
}

TEST_F(IndexingTest, APossibleBroadcastIsAStrideUntilTheFactsDecideIt) {
  const Expr m = exprs_.Dim("m");
  const Index open = Read<BroadcastOp>(0);
  EXPECT_EQ(open[0], N(0));
  EXPECT_EQ(shape::Substitute(open[1], {{m, N(1)}}), N(0));
  EXPECT_EQ(shape::Substitute(open[1], {{m, N(7)}}), j_);
  ASSERT_TRUE(facts_.Require(shape::Equal(m, b_), "a test").ok());
  EXPECT_EQ(Read<BroadcastOp>(0), (Index{N(0), j_, k_}));
}

TEST_F(IndexingTest, AReductionSpreadsAPositionOverItsAxes) {
  auto reduce = Find<ReduceOp>();
  EXPECT_EQ(ReducedDims(reduce), (Dims{a_, c_}));
  EXPECT_EQ(indexing_.ReducedIndex(reduce, {N(0), j_, N(0)}, i_ * c_ + k_, a_ * c_),
            (Index{i_, j_, k_}));
}

TEST_F(IndexingTest, OnlyOneToOneOpsAreFollowedForward) {
  EXPECT_EQ(indexing_.ResultIndex(Find<TransposeOp>(), {i_, j_, k_}), (Index{k_, i_, j_}));
  EXPECT_EQ(indexing_.ResultIndex(Find<ReshapeOp>(), {k_, i_, j_}), (Index{k_, i_ * b_ + j_}));
  EXPECT_EQ(indexing_.ResultIndex(Find<SliceOp>(), {k_, i_, j_}), std::nullopt);
  EXPECT_EQ(indexing_.ResultIndex(Find<BroadcastOp>(), {i_, j_, k_}), std::nullopt);
}

TEST_F(IndexingTest, SeesThroughAChainOfViews) {
  const Element element = indexing_.ThroughViews({Find<ReshapeOp>(), {k_, i_ * b_ + j_}});
  EXPECT_TRUE(element.value == parsed_.model().getBody()->getArgument(0));
  EXPECT_EQ(element.index, (Index{a_ - 1 - i_, j_, 2 * k_ + 1}));
}

}  // namespace
}  // namespace pliant::ir
