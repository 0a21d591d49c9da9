// Random expression trees that are never simplified: the oracle of the property tests.
#ifndef PLIANT_TESTS_SHAPE_ANALYSIS_RAW_EXPR_H_
#define PLIANT_TESTS_SHAPE_ANALYSIS_RAW_EXPR_H_

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "shape_analysis/expr.h"

namespace pliant::shape {

// The dims a, b and c, the value v, and the indices i < a, j < b + c and k < 4.
inline constexpr int kSymbolCount = 7;
inline constexpr int kFirstIndex = 4;
using Point = std::array<int64_t, kSymbolCount>;

std::vector<Expr> MakeSymbols(ExprContext& context);

struct RawExpr {
  enum class Op {
    kConstant,
    kSymbol,
    kAdd,
    kSub,
    kMul,
    kFloorDiv,
    kCeilDiv,
    kTruncDiv,
    kMod,
    kMin,
    kMax,
    kBroadcast,
    kSelect,
    kEqual,
    kNotEqual,
    kLess,
    kLessEqual,
    kCanBroadcast,
    kAnd,
    kOr,
    kNot,
  };

  Op op = Op::kConstant;
  int64_t value = 0;  // A constant, or the position of a symbol
  std::vector<RawExpr> operands;

  // Shares no arithmetic with the library. A broadcast of incompatible dims is undefined.
  std::optional<int64_t> At(const Point& point) const;
  Expr Build(const std::vector<Expr>& symbols) const;
  std::string ToString() const;

  // Trees that are one step smaller.
  std::vector<RawExpr> Shrunk() const;
};

class RawExprGenerator {
 public:
  explicit RawExprGenerator(uint64_t seed) : random_(seed) {}

  RawExpr Number(int depth);
  RawExpr Condition(int depth);

  // An offset that is taken apart into indices and put together in another order, `depth` times.
  RawExpr Offset(int depth);
  RawExpr Extent();

  // An index whose extent is 0 at the point gets -1, which makes its uses undefined.
  Point RandomPoint();
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  bool use_indices = true;
  bool use_huge_numbers = false;

 private:
  RawExpr Leaf();
  int64_t Huge();

  std::mt19937_64 random_;
  std::vector<RawExpr> earlier_;  // Rules need repeated subtrees to fire.
};

}  // namespace pliant::shape

#endif  // PLIANT_TESTS_SHAPE_ANALYSIS_RAW_EXPR_H_
