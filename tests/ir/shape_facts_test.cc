#include "ir/shape_facts.h"

#include "gmock/gmock.h"
#include "shape_analysis/parse.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant::ir {
namespace {

constexpr char kModel[] = R"(pl.model(%x "x": f32[n], %size "size": i64[]) -> [] {
  %0 = pl.fusion loop() : () -> i64[] {
    %d = pl.dim <n> : i64[] loc("fused")
    pl.yield %d : i64[]
  } loc("first")
  pl.check <"n <= 100"> else "" <>
  pl.bind <k> = %size : i64[] loc("bind")
  %1 = pl.dim <n> : i64[] loc("second")
  pl.check <"k == 2*n"> else "" <>
  %2 = pl.if <"n >= 10"> binds <> : (f32[n]) {
    pl.check <"n % 4 == 0"> else "" <>
    pl.yield %x : f32[n] loc("then")
  } else {
    %3 = pl.if <"n >= 50"> binds <> : (f32[n]) {
      pl.yield %x : f32[n] loc("never")
    } else {
      pl.yield %x : f32[n]
    }
    pl.yield %x : f32[n] loc("else")
  }
  pl.loop <i> below <n> while <1> binds <> () : () -> () {
    pl.check <"n >= 7"> else "" <>
    pl.continue <1> loc("body")
  }
  pl.yield loc("last")
})";

TEST(ShapeFactsTest, EachFactHoldsInItsOwnScope) {
  struct Case {
    const char* where;
    const char* condition;
    bool proved;
  };
  constexpr Case kCases[] = {
      {"first", "n <= 100", true},   {"fused", "n <= 100", true},  {"first", "k == 2*n", false},
      {"bind", "k == 2*n", false},   {"second", "k <= 200", true}, {"second", "n >= 10", false},
      {"then", "k >= 20", true},     {"then", "k % 8 == 0", true}, {"else", "n <= 9", true},
      {"else", "n % 4 == 0", false}, {"never", "n <= 9", true},    {"body", "i < n", true},
      {"body", "n >= 7", true},      {"last", "i < n", false},     {"last", "n >= 7", false},
      {"last", "n % 4 == 0", false}, {"last", "k == 2*n", true}};
  ParsedModel parsed(kModel);
  const ShapeFacts facts(parsed.model());
  std::map<std::string, mlir::Operation*> ops;
  parsed.model()->walk([&](mlir::Operation* op) { ops[OriginOf(op)] = op; });
  for (const Case& test : kCases) {
    const shape::Expr condition =
        shape::ParseExpr(facts.global().context(), test.condition).value();
    EXPECT_EQ(facts.At(ops.at(test.where)).Proves(condition), test.proved)
        << test.condition << " at " << test.where;
  }
  EXPECT_EQ(&facts.global(), &facts.At(ops.at("first")));
}

}  // namespace
}  // namespace pliant::ir
