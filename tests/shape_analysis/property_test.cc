// Checks the library's claims against raw expression trees at sampled points.
//
// Usage: shape_property_test [--seed=N] [--iterations=N]
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "gtest/gtest.h"
#include "shape_analysis/constraint_graph.h"
#include "shape_analysis/parse.h"
#include "shape_analysis/substitute.h"
#include "tests/shape_analysis/raw_expr.h"

namespace pliant::shape {
namespace {

uint64_t first_seed = 1;
uint64_t iterations = 800;

struct Case {
  std::vector<RawExpr> facts;
  std::vector<RawExpr> queries;
  std::vector<Point> points;
  // With huge numbers a normal form may overflow where the tree does not. It must never be wrong.
  bool may_overflow = false;
};

// What is wrong, or nothing.
using Fault = std::optional<std::string>;
using Property = Fault (*)(const Case&);

Assignment Assign(const std::vector<Expr>& symbols, const Point& point) {
  Assignment values;
  for (int i = 0; i < kSymbolCount; ++i) values[symbols[i]] = point[i];
  return values;
}

bool UsesEmptyIndex(const RawExpr& raw, const Point& point) {
  if (raw.op == RawExpr::Op::kSymbol) return !raw.At(point);
  return std::ranges::any_of(raw.operands, [&](const auto& e) { return UsesEmptyIndex(e, point); });
}

// An index has no value outside its loop, not even on the side of a select that is not taken.
std::optional<int64_t> ValueAt(const RawExpr& raw, const Point& point) {
  return UsesEmptyIndex(raw, point) ? std::nullopt : raw.At(point);
}

Fault At(const Point& point, const std::string& claim) {
  return absl::StrCat(claim, " at a, b, c, v, i, j, k = ", absl::StrJoin(point, ", "));
}

bool Agrees(const Case& test, std::optional<int64_t> actual, int64_t expected) {
  return actual ? *actual == expected : test.may_overflow;
}

Fault ConstructorsKeepValues(const Case& test) {
  ExprContext context;
  const std::vector<Expr> symbols = MakeSymbols(context);
  const Expr built = test.queries[0].Build(symbols);
  const absl::StatusOr<Expr> parsed = ParseExpr(context, built.ToString());
  if (!parsed.ok()) return parsed.status().ToString();
  const Expr replacement = test.queries[1].Build(symbols);
  const Expr substituted = Substitute(built, {{symbols[3], replacement}});
  for (Point point : test.points) {
    const Assignment values = Assign(symbols, point);
    if (const std::optional<int64_t> expected = ValueAt(test.queries[0], point)) {
      for (Expr expr : {built, *parsed}) {
        if (!Agrees(test, Evaluate(expr, values), *expected)) return At(point, expr.ToString());
      }
    }
    const std::optional<int64_t> v = ValueAt(test.queries[1], point);
    Point moved = point;
    moved[3] = v.value_or(0);
    const std::optional<int64_t> expected = ValueAt(test.queries[0], moved);
    if (v && expected && !Agrees(test, Evaluate(substituted, values), *expected)) {
      return At(point, "substituted " + substituted.ToString());
    }
  }
  return std::nullopt;
}

Fault TextIsStable(const Case& test) {
  // Reading a comparison with a huge constant may add a guard against overflow.
  if (test.may_overflow) return std::nullopt;
  ExprContext context;
  const std::string text = test.queries[0].Build(MakeSymbols(context)).ToString();
  ExprContext other;
  const absl::StatusOr<Expr> parsed = ParseExpr(other, text);
  if (!parsed.ok()) return parsed.status().ToString();
  if (parsed->ToString() != text) return absl::StrCat(text, " reads as ", parsed->ToString());
  return std::nullopt;
}

// Requires the facts, and leaves in `points` those that satisfy all that were accepted.
Fault RequireAll(const Case& test, const std::vector<Expr>& symbols, ConstraintGraph& graph,
                 std::vector<Point>& points) {
  for (const RawExpr& fact : test.facts) {
    const Expr condition = fact.Build(symbols);
    const size_t known = graph.facts().size();
    const absl::StatusOr<Expr> check = graph.Require(condition, "fact");
    std::vector<Point> remaining;
    for (const Point& point : points) {
      const std::optional<int64_t> value = ValueAt(fact, point);
      if (!value) continue;
      if (!check.ok()) {
        if (*value != 0 && !test.may_overflow) return At(point, check.status().ToString());
        continue;
      }
      const Assignment values = Assign(symbols, point);
      const std::optional<int64_t> passed = Evaluate(*check, values);
      if (!passed && test.may_overflow) continue;
      bool facts_hold = true;
      for (const Fact& added : graph.facts().subspan(known)) {
        facts_hold = facts_hold && Evaluate(added.condition, values) == 1;
      }
      if ((passed == 1) != (*value != 0) || (facts_hold != (passed == 1) && !test.may_overflow)) {
        return At(point, "check " + check->ToString());
      }
      if (*value != 0) remaining.push_back(point);
    }
    if (!check.ok()) continue;
    points = std::move(remaining);
    if (!graph.Proves(condition)) return "forgot " + condition.ToString();
  }
  return std::nullopt;
}

Fault GraphClaimsHold(const Case& test) {
  ExprContext context;
  const std::vector<Expr> symbols = MakeSymbols(context);
  ConstraintGraph graph(context);
  std::vector<Point> points = test.points;
  if (Fault fault = RequireAll(test, symbols, graph, points)) return fault;
  const Expr first = test.queries[0].Build(symbols);
  for (const RawExpr& query : test.queries) {
    const Expr expr = query.Build(symbols);
    const Expr simplified = graph.Simplify(expr);
    const Range range = graph.RangeOf(expr);
    const int64_t divisor = graph.DivisorOf(expr);
    const bool proved = graph.Proves(expr);
    const bool refuted = graph.Refutes(expr);
    const bool equal = graph.ProvesEqual(first, expr);
    for (const Point& point : points) {
      const std::optional<int64_t> value = ValueAt(query, point);
      if (!value) continue;
      const auto fault = [&](const std::string& claim) {
        return At(point, absl::StrCat(expr.ToString(), " is ", *value, ", not ", claim));
      };
      if (!Agrees(test, Evaluate(simplified, Assign(symbols, point)), *value)) {
        return fault(simplified.ToString());
      }
      if (*value < range.min || *value > range.max) {
        return fault(absl::StrCat(range.min, "..", range.max));
      }
      if (divisor == 0 ? *value != 0 : *value % divisor != 0) {
        return fault(absl::StrCat("a multiple of ", divisor));
      }
      if (*value == 0 ? proved : refuted) return fault(*value == 0 ? "true" : "false");
      if (equal && ValueAt(test.queries[0], point).value_or(*value) != *value) {
        return fault(first.ToString());
      }
    }
  }
  return std::nullopt;
}

// Makes `test` one step smaller, if it can and `property` still fails.
bool ShrinkOnce(Property property, Case& test) {
  for (std::vector<RawExpr>* trees : {&test.facts, &test.queries}) {
    for (RawExpr& tree : *trees) {
      const RawExpr original = tree;
      if (original.op == RawExpr::Op::kConstant && original.value == 1) continue;
      for (const RawExpr& smaller : original.Shrunk()) {
        tree = smaller;
        if (property(test)) return true;
      }
      tree = original;
    }
  }
  return false;
}

void Check(Property property, Case (*generate)(RawExprGenerator&)) {
  int failures_left = 5;
  for (uint64_t seed = first_seed; seed < first_seed + iterations && failures_left > 0; ++seed) {
    RawExprGenerator random(seed);
    Case test = generate(random);
    if (!property(test)) continue;
    --failures_left;
    while (ShrinkOnce(property, test)) {
    }
    const auto format = [](std::string* out, const RawExpr& raw) { *out += raw.ToString(); };
    ADD_FAILURE() << "--seed=" << seed << ": " << *property(test)
                  << "\n  facts: " << absl::StrJoin(test.facts, "; ", format)
                  << "\n  queries: " << absl::StrJoin(test.queries, "; ", format);
  }
}

Case TreeCase(RawExprGenerator& random) {
  Case test;
  test.may_overflow = random.use_huge_numbers = random.Below(5) == 0;
  test.queries = {random.Below(3) == 0 ? random.Condition(3) : random.Number(4), random.Number(2)};
  for (int i = 0; i < 24; ++i) test.points.push_back(random.RandomPoint());
  return test;
}

Case OffsetCase(RawExprGenerator& random) {
  Case test;
  RawExpr offset = random.Offset(random.Below(8) == 0 ? 2 : 1);
  if (random.Below(4) == 0) offset = {RawExpr::Op::kLess, 0, {offset, random.Extent()}};
  test.queries = {offset, random.Extent()};
  for (int i = 0; i < 24; ++i) test.points.push_back(random.RandomPoint());
  return test;
}

Case GraphCase(RawExprGenerator& random) {
  Case test;
  test.may_overflow = random.use_huge_numbers = random.Below(8) == 0;
  for (int i = 0; i < 200; ++i) test.points.push_back(random.RandomPoint());
  // Most facts hold at the first point, so that some points survive them all.
  random.use_indices = random.Below(6) == 0;
  for (const size_t count = 1 + random.Below(4); test.facts.size() < count;) {
    RawExpr fact = random.Condition(static_cast<int>(random.Below(3)));
    if (fact.At(test.points[0]) == 1 || random.Below(8) == 0) test.facts.push_back(std::move(fact));
  }
  random.use_indices = true;
  test.queries = {random.Number(1), random.Number(3), random.Condition(1), random.Condition(2)};
  return test;
}

TEST(ShapePropertyTest, ConstructorsKeepValues) { Check(ConstructorsKeepValues, TreeCase); }
TEST(ShapePropertyTest, IndexArithmeticKeepsValues) { Check(ConstructorsKeepValues, OffsetCase); }
TEST(ShapePropertyTest, TextIsStable) { Check(TextIsStable, TreeCase); }
TEST(ShapePropertyTest, GraphClaimsHold) { Check(GraphClaimsHold, GraphCase); }

bool ReadFlag(absl::string_view argument, absl::string_view prefix, uint64_t& value) {
  return absl::ConsumePrefix(&argument, prefix) && absl::SimpleAtoi(argument, &value);
}

}  // namespace
}  // namespace pliant::shape

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    if (!pliant::shape::ReadFlag(argv[i], "--seed=", pliant::shape::first_seed) &&
        !pliant::shape::ReadFlag(argv[i], "--iterations=", pliant::shape::iterations)) {
      std::fprintf(stderr, "usage: %s [--seed=N] [--iterations=N]\n", argv[0]);
      return 2;
    }
  }
  return RUN_ALL_TESTS();
}
