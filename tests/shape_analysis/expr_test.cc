#include "shape_analysis/expr.h"

#include <initializer_list>
#include <optional>

#include "gtest/gtest.h"
#include "shape_analysis/substitute.h"
#include "shape_analysis/wide_integer.h"
#include "tests/shape_analysis/read_expr.h"

namespace pliant::shape {
namespace {

class ExprTest : public testing::Test {
 protected:
  struct Row {
    const char* written;
    const char* printed;
  };

  void ExpectPrinted(std::initializer_list<Row> rows) {
    for (const auto& [written, printed] : rows) {
      EXPECT_EQ(Read(written).ToString(), printed) << written;
      EXPECT_TRUE(Read(printed) == Read(written)) << written;
    }
  }

  Expr Read(const char* text) { return ReadExpr(context_, text); }

  ExprContext context_;
  const Expr a_ = context_.Dim("a");
  const Expr b_ = context_.Dim("b");
  const Expr v_ = context_.Value("v");
};

TEST_F(ExprTest, NormalisesPolynomials) {
  ExpectPrinted({
      {"b + a + 1 + a", "2*a + b + 1"},
      {"(a + b)*(a - b)", "a*a - b*b"},
      {"3 - a", "3 - a"},
      {"0*a + 1*b", "b"},
      {"i[1]*a + b", "b"},
      {"a // 0 + 1", "undefined()"},
      {"MAX + 1", "undefined()"},
  });
  EXPECT_TRUE(2 * a_ + 1 == a_ + (1 + a_));
  EXPECT_TRUE(context_.Sum({}).Is(0));
  EXPECT_TRUE(context_.Product({}).Is(1));
}

TEST_F(ExprTest, SimplifiesFloorDivision) {
  ExpectPrinted({
      {"-7 // 2", "-4"},
      {"(a*S + b) // S", "a + b // S"},
      {"(i[N]*S + s[S]) // S", "i[N]"},
      {"(i[N]*(p + q) + s[p + q]) // (p + q)", "i[N]"},
      {"(a*(4*p + 4*q) + b) // (4*p + 4*q)", "a + b // (4*p + 4*q)"},
      {"(i[N]*(p - 1) + s[p - 1]) // (p - 1)", "i[N]"},
      {"(h[H - 2]*(W - 2) + w[W - 2]) // ((H - 2)*(W - 2))", "0"},
      {"(a*(W - 2) + w[W - 2]) // (H*(W - 2))", "a // H"},
      {"p // (p + q)", "p // (p + q)"},
      {"s[S] // S", "0"},
      {"s[S] // (S*H)", "0"},
      {"(S - 1 - s[S]) // S", "0"},
      {"(h[H]*S + s[S]) // (H*S)", "0"},
      {"(h[4]*(p + q) + s[p + q]) // (4*p + 4*q)", "0"},
      {"(32*h[12] + n[32]) // 384", "0"},
      {"(16*a + l[16]) // 32", "a // 2"},
      {"(16*a + l[17]) // 32", "(16*a + l[17]) // 32"},
      {"(a*S + s[S]) // (S*H)", "a // H"},
      {"(a*(p + q) + s[p + q]) // (12*p + 12*q)", "a // 12"},
      {"(a*(p + q) + s[p + q]) // ((p + q)*(H + 1))", "a // (H + 1)"},
      {"(a*S*32 + s[S]*32 + n[32]) // (S*384)", "a // 12"},
      {"a // 4 // 8", "a // 32"},
      {"a // S // H", "a // (H*S)"},
      {"a // 4 // $v", "(a // 4) // $v"},
      {"(6*a*b) // (4*b)", "(3*a) // 2"},
      {"(p + q) // (2*p + 2*q)", "0"},
      {"(a + 9) // 4", "(a + 1) // 4 + 2"},
      {"a // -2", "(-a) // 2"},
      {"(x[H*S] // S) // H", "0"},
      {"(a - S*(a // S)) // (S*H)", "0"},
  });
}

TEST_F(ExprTest, SimplifiesModulo) {
  ExpectPrinted({
      {"-7 % 2", "1"},
      {"7 % -2", "-1"},
      {"(a*S + b) % S", "b % S"},
      {"(a*(p + q) + s[p + q]) % (p + q)", "s[p + q]"},
      {"(32*h[12] + n[32]) % 384", "32*h[12] + n[32]"},
      {"(16*a + l[16]) % 32", "l[16] + 16*(a % 2)"},
      {"(a*S + s[S]) % (S*H)", "S*(a % H) + s[S]"},
      {"a % 8 % 4", "a % 4"},
      {"a % (H*S) % S", "a % S"},
      {"4*(a // 4) + a % 4", "a"},
      {"b*((p + q)*(a // (p + q)) + a % (p + q))", "a*b"},
      {"(S + (-S) % 4) % 4", "0"},
      {"(S + (4 - S % 4) % 4) % 4", "0"},
      {"(S - S % 4) % 4", "0"},
  });
}

TEST_F(ExprTest, DelinearisedIndicesTelescopeAndStayInBounds) {
  for (const auto& [middle, inner] : {Row{"H", "S"}, Row{"12", "32"}, Row{"12", "p + q"},
                                      Row{"p + q", "32"}, Row{"H + 1", "p + q"}}) {
    SCOPED_TRACE(testing::Message() << middle << " by " << inner);
    const Expr m = Read(middle);
    const Expr n = Read(inner);
    const Expr x = context_.Index("x", b_ * m * n);
    const Expr rows = FloorDiv(x, n);
    const Expr i = FloorDiv(rows, m);
    const Expr j = rows - m * i;
    const Expr k = x - n * rows;
    EXPECT_TRUE((i * m + j) * n + k == x);
    const Expr transposed = (i * n + k) * m + j;
    EXPECT_EQ(FloorDiv(transposed, m * n).ToString(), i.ToString());
    EXPECT_EQ(FloorDiv(transposed, m).ToString(), (i * n + k).ToString());
    EXPECT_EQ(FloorDiv(j * n + k + n * m * a_, n * m * b_).ToString(), "a // b");
    EXPECT_EQ(FloorDiv(a_ * n + k, n * m).ToString(), FloorDiv(a_, m).ToString());
    for (Expr bound : {Less(i, b_), Less(j, m), Less(k, n), LessEqual(0, j), LessEqual(0, k),
                       Less(k * m + j, m * n), Less(i * n + k, b_ * n)}) {
      EXPECT_EQ(bound.ToString(), "1");
    }
  }
}

TEST_F(ExprTest, DecidesComparisons) {
  ExpectPrinted({
      {"j[N] < N", "1"},
      {"j[N] + A < A", "0"},
      {"j[A] < A + B", "1"},
      {"j[A + B] < A", "j[A + B] < A"},
      {"j[min(a, 512)] < a", "1"},
      {"a % b < b", "1"},
      {"a // 2 <= a", "1"},
      {"a <= 4*((a + 3) // 4)", "1"},
      {"2*a == 2*b + 1", "0"},
      {"a < 513", "a <= 512"},
      {"4*a > 5", "a >= 2"},
      {"b == a", "a == b"},
      {"b != a", "a != b"},
      {"!(a < b)", "b <= a"},
      {"b*s % 4 == 0", "(b*s) % 4 == 0"},
      {"b*s == 4*(b*s // 4)", "(b*s) % 4 == 0"},
      {"a*b == a*c", "a*b == a*c"},
      {"(a + 1)*0 == 0", "1"},
      {"min(a, 512) == a", "a <= 512"},
      {"min(a, 512) == 1", "a == 1"},
      {"select(a == b, 3, 5) == 3", "a == b"},
      {"a <= 4 && a <= 9", "a <= 4"},
      {"a <= 4 && a >= 9", "0"},
      {"a == 1 || a <= 9", "a <= 9"},
      {"a < b || b <= a", "1"},
      {"!(a == 1 && b == 2)", "a != 1 || b != 2"},
  });
}

TEST_F(ExprTest, SimplifiesChoices) {
  ExpectPrinted({
      {"min(512, a)", "min(a, 512)"},
      {"min(min(a, 512), 256)", "min(a, 256)"},
      {"max(a, 0)", "a"},
      {"min(a, a + b)", "a"},
      {"max(min(a + b, 1024) - min(a, 1024), 0)", "min(a + b, 1024) - min(a, 1024)"},
      {"select(a == -1, 1, a)", "a"},
      {"select(a == 0, 0, a)", "a"},
      {"select(a == 0, 0, a*(b // a))", "select(a == 0, 0, a*(b // a))"},
      {"select(a < b, a, b)", "min(a, b)"},
      {"select(a != 1, b, c)", "select(a == 1, c, b)"},
      {"select($v < 0, $v + a, $v)", "select($v >= 0, $v, a + $v)"},
      {"broadcast(a, a)", "a"},
      {"broadcast(1, a)", "a"},
      {"broadcast(a, 8)", "8"},
      {"broadcast(0, a)", "0"},
      {"broadcast(a + 2, b)", "a + 2"},
      {"broadcast(a, broadcast(b, a))", "broadcast(a, b)"},
      {"broadcast(broadcast(c, a), broadcast(b, a))", "broadcast(a, b, c)"},
  });
}

TEST_F(ExprTest, FoldsTheEndsOfInt64) {
  ExpectPrinted({
      {"min(a + b, MAX)", "a + b"},
      {"max($v, MIN)", "$v"},
      {"min($v, MIN)", "-9223372036854775808"},
      {"max(a + MIN, -1)", "-1"},
      {"max(a - MAX, 0)", "0"},
      {"a*b <= MAX", "1"},
      {"MAX < a*b", "0"},
      {"$v < MIN", "0"},
      {"a == MIN", "0"},
      {"MIN < a + b", "1"},
  });
}

TEST_F(ExprTest, ComparesWithHugeConstantsEverywhere) {
  const std::initializer_list<int64_t> values = {kInt64Min, kInt64Min + 1, -1,       0,
                                                 1,         kInt64Max - 1, kInt64Max};
  for (int64_t c : values) {
    for (int64_t v : values) {
      SCOPED_TRACE(testing::Message() << v << " and " << c);
      EXPECT_EQ(Evaluate(Less(v_, c), {{v_, v}}), v < c ? 1 : 0);
      EXPECT_EQ(Evaluate(Less(c, v_), {{v_, v}}), c < v ? 1 : 0);
      EXPECT_EQ(Evaluate(Equal(v_, c), {{v_, v}}), v == c ? 1 : 0);
      EXPECT_EQ(Evaluate(Min(v_, c), {{v_, v}}), std::min(v, c));
      EXPECT_TRUE(Substitute(LessEqual(v_, c), {{v_, context_.Constant(v)}}).Is(v <= c ? 1 : 0));
    }
  }
  EXPECT_EQ(Evaluate(CeilDiv(a_, kInt64Max), {{a_, 5}}), 1);
  EXPECT_EQ(Evaluate(CeilDiv(-a_, kInt64Min), {{a_, 5}}), 1);
}

TEST_F(ExprTest, RoundsInOtherDirections) {
  EXPECT_EQ(CeilDiv(a_, 4).ToString(), "(a + 3) // 4");
  EXPECT_EQ(CeilDiv(-a_, -1).ToString(), "a");
  EXPECT_EQ(TruncDiv(a_, b_).ToString(), "a // b");
  EXPECT_EQ(TruncDiv(-a_, 1).ToString(), "-a");
  EXPECT_EQ(Evaluate(TruncDiv(v_, 2), {{v_, -7}}), -3);
  EXPECT_EQ(Evaluate(TruncDiv(a_, v_), {{a_, 7}, {v_, -2}}), -3);
}

TEST_F(ExprTest, SubstitutesAllAtOnce) {
  EXPECT_EQ(Substitute(Read("a - 2*b"), {{a_, b_}, {b_, a_}}).ToString(), "b - 2*a");
  EXPECT_EQ(Substitute(Read("a // S"), {{a_, Read("i[N]*S + s[S]")}}).ToString(), "i[N]");
  EXPECT_EQ(Substitute(Read("select(a == 0, 7, b // a)"), {{a_, Read("0")}}).ToString(), "7");
}

TEST_F(ExprTest, EvaluatesOnlyWhatIsNeeded) {
  EXPECT_EQ(Evaluate(Read("a == 0 || b % a == 0"), {{a_, 0}, {b_, 3}}), 1);
  EXPECT_EQ(Evaluate(Read("b // a"), {{a_, 0}, {b_, 3}}), std::nullopt);
  EXPECT_EQ(Evaluate(Read("a*b"), {{a_, kInt64Max}, {b_, 2}}), std::nullopt);
  EXPECT_EQ(Evaluate(Read("a + b"), {{a_, 1}}), std::nullopt);
}

TEST_F(ExprTest, FindsStrides) {
  EXPECT_EQ(StrideAlong(Read("4*a*b + a + b // 2"), a_), Read("4*b + 1"));
  EXPECT_EQ(StrideAlong(b_, a_), Read("0"));
  EXPECT_EQ(StrideAlong(a_ * a_, a_), std::nullopt);
  EXPECT_EQ(StrideAlong(a_ + FloorDiv(a_, 2), a_), std::nullopt);
}

TEST_F(ExprTest, FreshSymbolsAvoidEveryName) {
  context_.Dim("n0");
  context_.Value("n1");
  const Expr first = context_.Fresh(SymbolKind::kDim, "n");
  EXPECT_EQ(first.name(), "n2");
  EXPECT_NE(context_.Fresh(SymbolKind::kDim, "n"), first);
}

TEST_F(ExprTest, SharedSubexpressionsCostOnce) {
  Expr expr = a_;
  int64_t expected = 1000;
  for (int64_t level = 0; level < 100; ++level) {
    expr = Select(Equal(Mod(expr, 2), 0), FloorDiv(expr, 2), 3 * expr + b_);
    expected = expected % 2 == 0 ? expected / 2 : 3 * expected + 1;
  }
  EXPECT_EQ(Evaluate(expr, {{a_, 1000}, {b_, 1}}), expected);
  EXPECT_EQ(Evaluate(Substitute(expr, {{b_, Read("1")}}), {{a_, 1000}}), expected);
  EXPECT_TRUE(Read(expr.ToString().c_str()) == expr);
}

TEST_F(ExprTest, LargeProductsStayFactored) {
  Expr product = context_.Constant(1);
  Assignment ones;
  for (int i = 0; i < 40; ++i) {
    const Expr dim = context_.Fresh(SymbolKind::kDim, "d");
    product = product * (dim + 1);
    ones[dim] = 1;
  }
  EXPECT_EQ(Evaluate(product, ones), int64_t{1} << 40);
  EXPECT_EQ(Evaluate(Read(product.ToString().c_str()), ones), int64_t{1} << 40);
}

}  // namespace
}  // namespace pliant::shape
