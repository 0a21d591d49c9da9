#include "shape_analysis/constraint_graph.h"

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "shape_analysis/wide_integer.h"
#include "tests/shape_analysis/read_expr.h"

namespace pliant::shape {
namespace {

// A graph whose facts are text: conditions apart by ';', in which `a ~ b` is CanBroadcast(a, b).
// The origin of each is "node" and its position.
struct Model {
  explicit Model(absl::string_view facts) {
    // From oldest to newest.
    Read("a + b + c + d + s + t + past + seq + total");
    for (absl::string_view fact : absl::StrSplit(facts, ';', absl::SkipEmpty())) {
      const absl::StatusOr<Expr> check = graph.Require(Read(fact), absl::StrCat("node", ++count));
      last = check.ok() ? check->ToString() : std::string(check.status().message());
    }
  }

  Expr Read(absl::string_view text) {
    const size_t tilde = text.find('~');
    if (tilde == absl::string_view::npos) return ReadExpr(context, text);
    return CanBroadcast(Read(text.substr(0, tilde)), Read(text.substr(tilde + 1)));
  }

  ExprContext context;
  ConstraintGraph graph{context};
  int count = 0;
  std::string last;  // The check or the error that the last fact gave
};

struct Query {
  const char* facts;
  const char* expr;
  const char* simplified;
};

void ExpectSimplified(std::initializer_list<Query> queries) {
  for (const auto& [facts, expr, simplified] : queries) {
    Model model(facts);
    EXPECT_EQ(model.graph.Simplify(model.Read(expr)).ToString(), simplified)
        << expr << " given " << facts;
  }
}

struct Outcome {
  const char* facts;
  const char* last;
};

void ExpectOutcomes(std::initializer_list<Outcome> outcomes) {
  for (const auto& [facts, last] : outcomes) EXPECT_EQ(Model(facts).last, last) << facts;
}

TEST(ConstraintGraphTest, TheExamplesInTheHeadersHold) {
  ExprContext context;
  const Expr batch = context.Dim("batch");
  const Expr seq = context.Dim("seq");
  const Expr keys = context.Dim("keys");
  EXPECT_TRUE(batch * seq == seq * batch);
  EXPECT_EQ(FloorDiv(batch * seq * 768, 64).ToString(), "12*batch*seq");
  EXPECT_EQ(Mod(batch * seq * 768, 64).constant(), 0);
  EXPECT_TRUE(Less(context.Index("i", seq), seq).Is(1));
  EXPECT_EQ(Min(seq, 512).ToString(), "min(seq, 512)");
  EXPECT_TRUE(FloorDiv(batch * seq, batch) == seq);

  ConstraintGraph graph(context);
  EXPECT_EQ(graph.Require(Equal(keys, seq), "the mask")->ToString(), "keys == seq");
  EXPECT_EQ(graph.Require(LessEqual(seq, 512), "the table")->ToString(), "seq <= 512");
  EXPECT_TRUE(graph.Require(LessEqual(keys, 600), "a slice")->Is(1));
  EXPECT_TRUE(graph.Simplify(Min(keys, 512)) == seq);
  EXPECT_EQ(graph.RangeOf(2 * keys).min, 0);
  EXPECT_EQ(graph.RangeOf(2 * keys).max, 1024);
  EXPECT_TRUE(graph.Proves(LessEqual(keys, 512)));
  EXPECT_FALSE(graph.Proves(LessEqual(seq, 100)) || graph.Refutes(LessEqual(seq, 100)));
  EXPECT_EQ(graph.Require(Equal(seq, 600), "--dim").status().message(),
            "--dim requires seq == 600, but the table requires seq <= 512");
}

TEST(ConstraintGraphTest, DimEquality) {
  ExpectSimplified({
      {"c == b; b == a", "c", "a"},
      {"a == b && b == 3", "a*c", "3*c"},
      {"total == past + seq", "total - past", "seq"},
      {"a == past + seq", "a", "past + seq"},
      {"$v == a + 1", "$v", "a + 1"},
      {"b <= 8; b % 4 == 0; a == b", "min(a, 8) + a % 4", "a"},
      {"b == a - 3", "max(a, 3) - b", "3"},
      {"2*a == 3*b", "4*a == 6*b", "1"},
      {"a <= b; b <= a", "b", "a"},
      {"a <= 3; a >= 3", "a", "3"},
      {"a + b == 0", "a*c + b", "0"},
  });
}

TEST(ConstraintGraphTest, NeverDefinesADimByOneThatIsBoundLater) {
  Model model("");
  const Expr a = model.Read("a");
  const Expr count = model.context.Fresh(SymbolKind::kDim, "n");
  ASSERT_TRUE(model.graph.Require(Equal(a, 2 * count), "node").ok());
  EXPECT_TRUE(model.graph.Simplify(a) == a);
  EXPECT_TRUE(model.graph.ProvesEqual(4 * count, 2 * a));
}

TEST(ConstraintGraphTest, CollapseEquality) {
  ExpectSimplified({
      {"b*s == t", "t // s", "b"},
      {"b*s == t", "768*t == b*s*12*64", "1"},
      {"a*b == c*d", "s*c*d", "a*b*s"},
      {"a*b == c*d", "a == c", "a == c"},
      {"a*b == c*d", "(c*d*s) // c", "d*s"},
      {"a*b == c*d; c*d == s*t", "s*t", "a*b"},
      {"a*b == a*c", "b == c", "b == c"},
      {"a*b == a*c; a >= 1", "c", "b"},
      {"a != 0; a*b == a*c", "c", "b"},
      {"a*b == 6", "a == 0", "0"},
      {"a*b == c*d; c == a; a >= 1", "d", "b"},
      {"a*(past + seq) == c*d", "2*c*d == 2*a*past + 2*a*seq", "1"},
  });
}

TEST(ConstraintGraphTest, Ranges) {
  ExpectSimplified({
      {"seq <= 512", "min(seq, 512)", "seq"},
      {"a <= b", "max(a, b)", "b"},
      {"a <= b; b <= c", "a*d <= c*d", "1"},
      {"a != 0", "select(a == 0, b, a)", "a"},
      {"a != 0; a != 1", "a >= 2", "1"},
      {"a != 1; a != 0", "a >= 2", "1"},
      {"a*b != 0", "max(b, 1)", "b"},
      {"past + seq <= 1024", "min(past + seq, 1024) - min(past, 1024)", "seq"},
      {"a*b <= 100", "2*a*b < 201", "1"},
      {"a // 2 >= 3", "a >= 6", "1"},
      {"$v >= 0", "select($v < 0, $v + a, $v)", "$v"},
  });
  const Model model("a >= 1; a <= 512; a + b <= 1024");
  const auto range = [&](const char* text) {
    const Range r = model.graph.RangeOf(ReadExpr(model.graph.context(), text));
    return std::pair(r.min, r.max);
  };
  using Bounds = std::pair<int64_t, int64_t>;
  EXPECT_EQ(range("2*a + 1"), Bounds(3, 1025));
  EXPECT_EQ(range("a + b"), Bounds(1, 1024));
  EXPECT_EQ(range("b"), Bounds(0, 1023));
  EXPECT_EQ(range("a*b"), Bounds(0, 512 * 1023));
  EXPECT_EQ(range("i[a]"), Bounds(0, 511));
  EXPECT_EQ(range("c - 4*(c // 4)"), Bounds(0, 3));
  EXPECT_EQ(range("c*d"), Bounds(0, kInt64Max));
  EXPECT_EQ(range("$v*c"), Bounds(kInt64Min, kInt64Max));
}

TEST(ConstraintGraphTest, Divisibility) {
  ExpectSimplified({
      {"a % 8 == 0", "(a*b) % 4", "0"},
      {"a % 8 == 0", "a % 16", "a % 16"},
      {"a % 4 == 0", "4*(a // 4)", "a"},
      {"a % 4 == 0", "(a + 3) // 4", "a // 4"},
      {"a % 4 == 0", "(a + b) % 4", "b % 4"},
      {"a % 4 == 0; a % 3 == 0", "a % 12", "0"},
      {"a % 4 == 1", "a % 2", "1"},
      {"a % 4 == 0; a >= 1; a <= 7", "a", "4"},
      {"b*s % 4 == 0", "8*c*(b*s // 4)", "2*b*c*s"},
      {"b*s % 4 == 0", "b % 2", "b % 2"},
      {"b*s % 4 == 0", "(b*s + 3) // 4", "(b*s) // 4"},
      {"(a + b) % 4 == 0", "(3*a + 3*b + 1) % 4", "1"},
      {"a % b == 0", "b*(a // b)", "a"},
      {"a == (b + c)*(a // (b + c))", "a % (b + c)", "0"},
      {"", "4*((s + (-s) % 4) // 4)", "s + (-s) % 4"},
  });
  Model model("b*s % 4 == 0; a % 6 == 0");
  EXPECT_TRUE(model.graph.SameElementCount({model.Read("b"), model.Read("s")},
                                           {model.Read("b*s // 4"), model.Read("4")}));
  EXPECT_FALSE(
      model.graph.SameElementCount({model.Read("b")}, {model.Read("b // 4"), model.Read("4")}));
  EXPECT_EQ(model.graph.DivisorOf(model.Read("a*b*s")), 24);
  EXPECT_EQ(model.graph.DivisorOf(model.Read("a + 4")), 2);
  EXPECT_EQ(model.graph.DivisorOf(model.Read("b")), 1);
  EXPECT_EQ(model.graph.DivisorOf(model.Read("a % 3")), 0);
}

TEST(ConstraintGraphTest, Broadcasts) {
  ExpectOutcomes({
      {"a ~ b", "a == b || a == 1 || b == 1"},
      {"a ~ 8", "a == 8 || a == 1"},
      {"a ~ b; b ~ a", "1"},
      {"a ~ b; a ~ broadcast(a, b)", "1"},
      {"a ~ broadcast(a, b)", "a == b || a == 1 || b == 1"},
      {"a ~ b; c ~ broadcast(a, b); broadcast(a, c) ~ broadcast(b, c)", "1"},
      {"a >= 2; b >= 2; a ~ b", "a == b"},
      {"seq ~ min(seq, 512)", "seq <= 512"},
      {"seq ~ min(seq + 2, 514) - 2", "seq <= 512"},
      {"past + seq ~ min(past + seq, 1024)", "past + seq <= 1024"},
      {"seq >= 2; past <= 1022; seq ~ min(past + seq, 1024) - min(past, 1024)",
       "past + seq <= 1024"},
  });
  ExpectSimplified({
      {"seq ~ min(seq, 512)", "broadcast(seq, min(seq, 512))", "seq"},
      {"a ~ b", "a == b", "a == b"},
      {"seq ~ 8; seq >= 2", "seq", "8"},
      {"a ~ b; a >= 2", "broadcast(a, b)", "a"},
      {"a ~ b; a >= 2; b != 1", "b", "a"},
      {"a ~ c; c == b", "a ~ b", "1"},
      // One token, or one row left in the table, broadcasts whatever the total.
      {"seq ~ min(past + seq, 1024) - min(past, 1024)", "past + seq <= 1024", "past + seq <= 1024"},
  });
}

TEST(ConstraintGraphTest, RemembersOtherConditions) {
  ExpectSimplified({
      {"a == 2 || b >= 7", "select(b >= 7 || a == 2, c, d)", "c"},
      {"a == 2 || b >= 7", "a != 2 && b < 7", "0"},
      {"a == 2 || b >= 7; b <= 3", "a", "2"},
      {"a != b", "select(a == b, c, d)", "d"},
  });
}

TEST(ConstraintGraphTest, LeavesIndicesAlone) {
  ExpectSimplified({
      {"a == b", "i[b]", "i[b]"},
      {"a == 1", "i[a]", "i[a]"},
      {"a == b", "(c*a + i[b]) // a", "c"},
      {"seq <= 512", "i[seq] < min(seq, 512)", "1"},
      {"total == past + seq", "(c*total + i[total]) // (past + seq)", "c"},
      {"a*b == c*d", "(i[c]*d + j[d]) // (a*b)", "0"},
      {"a % 16 == 0", "16*i[a // 16] + j[16] < a", "1"},
      {"a % 16 == 0", "16*i[(a + 15) // 16] + j[16] < a", "1"},
      {"i[a] + 16 <= a", "i[a] + j[16] < a", "1"},
  });
}

TEST(ConstraintGraphTest, ContradictionsNameTheirOrigins) {
  ExpectOutcomes({
      {"a == 3; a == 4", "node2 requires a == 4, but node1 requires a == 3"},
      {"a <= 5; b <= a; a >= 7", "node3 requires a >= 7, but node1 requires a <= 5"},
      {"a == 6; a % 4 == 0", "node2 requires a % 4 == 0, but node1 requires a == 6"},
      {"a % 4 == 0; a == 6", "node2 requires a == 6, but node1 requires a % 4 == 0"},
      {"a == 3; d == 1; b == c; a == b; c == 4",
       "node5 requires c == 4, but node1 requires a == 3, and node3 requires b == c, and node4 "
       "requires a == b"},
      {"a ~ 8; a == 3", "node2 requires a == 3, but node1 requires a == 8 || a == 1"},
      {"3 ~ 4", "node1 requires a condition on shapes that never holds"},
  });
}

TEST(ConstraintGraphTest, AFailureRecordsNothing) {
  Model model("a == b || a == 9; a <= 5 && b >= 7");
  EXPECT_EQ(model.graph.facts().size(), 1);
  EXPECT_FALSE(model.graph.Proves(model.Read("a <= 5")));
}

TEST(ConstraintGraphTest, ACopyIsANestedScope) {
  Model model("a <= 9");
  ConstraintGraph nested = model.graph;
  ASSERT_TRUE(nested.Require(model.Read("a == b"), "branch").ok());
  EXPECT_TRUE(nested.Proves(model.Read("b <= 9")));
  EXPECT_TRUE(nested.Refutes(model.Read("b == 10")));
  EXPECT_FALSE(model.graph.Proves(model.Read("b <= 9")));
}

TEST(ConstraintGraphTest, FactsHaveKinds) {
  const Model model("a == b && c <= 4; b*s == t; d % 2 == 0; past ~ seq; d != 0; a != c; b == a");
  std::vector<FactKind> kinds;
  for (const Fact& fact : model.graph.facts()) kinds.push_back(fact.kind);
  using enum FactKind;
  EXPECT_EQ(kinds, std::vector({kDimEquality, kRange, kCollapseEquality, kDivisibility, kBroadcast,
                                kRange, kOther}));
  EXPECT_EQ(model.graph.facts()[2].condition.ToString(), "a*s == t");
  EXPECT_EQ(model.graph.facts()[2].origin, "node2");
}

}  // namespace
}  // namespace pliant::shape
