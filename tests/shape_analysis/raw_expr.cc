#include "tests/shape_analysis/raw_expr.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::shape {
namespace {

using enum RawExpr::Op;

constexpr const char* kSymbolNames[] = {"a", "b", "c", "v", "i", "j", "k"};
constexpr const char* kOpNames[] = {"",        "",         "add", "sub", "mul", "floordiv",
                                    "ceildiv", "truncdiv", "mod", "min", "max", "broadcast",
                                    "select",  "eq",       "ne",  "lt",  "le",  "can_broadcast",
                                    "and",     "or",       "not"};

std::optional<__int128_t> Apply(RawExpr::Op op, __int128_t x, __int128_t y) {
  if (op >= kFloorDiv && op <= kMod && y == 0) return std::nullopt;
  const bool compatible = x == y || x == 1 || y == 1;
  switch (op) {
    case kAdd:
      return x + y;
    case kSub:
      return x - y;
    case kMul:
      return x * y;
    case kFloorDiv:
      return (x - (x % y + y) % y) / y;
    case kCeilDiv:
      return (x + (y - x % y) % y) / y;
    case kTruncDiv:
      return x / y;
    case kMod:
      return (x % y + y) % y;
    case kMin:
      return std::min(x, y);
    case kMax:
      return std::max(x, y);
    case kBroadcast:
      return compatible ? std::optional(y == 1 ? x : y) : std::nullopt;
    case kEqual:
      return x == y;
    case kNotEqual:
      return x != y;
    case kLess:
      return x < y;
    case kLessEqual:
      return x <= y;
    case kCanBroadcast:
      return compatible;
    case kAnd:
      return 1;
    default:
      return 0;
  }
}

}  // namespace

std::vector<Expr> MakeSymbols(ExprContext& context) {
  std::vector<Expr> symbols = {context.Dim("a"), context.Dim("b"), context.Dim("c"),
                               context.Value("v")};
  symbols.push_back(context.Index("i", symbols[0]));
  symbols.push_back(context.Index("j", symbols[1] + symbols[2]));
  symbols.push_back(context.Index("k", context.Constant(4)));
  return symbols;
}

std::optional<int64_t> RawExpr::At(const Point& point) const {
  if (op == kConstant) return value;
  if (op == kSymbol) {
    return value >= kFirstIndex && point[value] < 0 ? std::nullopt : std::optional(point[value]);
  }
  const std::optional<int64_t> x = operands[0].At(point);
  if (op == kNot) return x ? std::optional<int64_t>(*x == 0) : std::nullopt;
  if (op == kSelect) return x ? operands[*x != 0 ? 1 : 2].At(point) : std::nullopt;
  const std::optional<int64_t> y = operands[1].At(point);
  if (op == kAnd && (x == 0 || y == 0)) return 0;
  if (op == kOr && (x.value_or(0) != 0 || y.value_or(0) != 0)) return 1;
  const std::optional<__int128_t> result = x && y ? Apply(op, *x, *y) : std::nullopt;
  if (!result || *result != static_cast<int64_t>(*result)) return std::nullopt;
  return static_cast<int64_t>(*result);
}

Expr RawExpr::Build(const std::vector<Expr>& symbols) const {
  if (op == kConstant) return symbols[0].context().Constant(value);
  if (op == kSymbol) return symbols[value];
  const Expr x = operands[0].Build(symbols);
  if (op == kNot) return Not(x);
  const Expr y = operands[1].Build(symbols);
  switch (op) {
    case kAdd:
      return x + y;
    case kSub:
      return x - y;
    case kMul:
      return x * y;
    case kFloorDiv:
      return FloorDiv(x, y);
    case kCeilDiv:
      return CeilDiv(x, y);
    case kTruncDiv:
      return TruncDiv(x, y);
    case kMod:
      return Mod(x, y);
    case kMin:
      return Min(x, y);
    case kMax:
      return Max(x, y);
    case kBroadcast:
      return Broadcast(x, y);
    case kSelect:
      return Select(x, y, operands[2].Build(symbols));
    case kEqual:
      return Equal(x, y);
    case kNotEqual:
      return NotEqual(x, y);
    case kLess:
      return Less(x, y);
    case kLessEqual:
      return LessEqual(x, y);
    case kCanBroadcast:
      return CanBroadcast(x, y);
    case kAnd:
      return And(x, y);
    default:
      return Or(x, y);
  }
}

std::string RawExpr::ToString() const {
  if (op == kConstant) return absl::StrCat(value);
  if (op == kSymbol) return kSymbolNames[value];
  std::string text;
  for (const RawExpr& operand : operands) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", operand.ToString());
  }
  return absl::StrCat(kOpNames[static_cast<int>(op)], "(", text, ")");
}

std::vector<RawExpr> RawExpr::Shrunk() const {
  if (op == kConstant && value != 0) return {{kConstant, value / 2}};
  std::vector<RawExpr> smaller = operands;
  if (op != kConstant) smaller.insert(smaller.end(), {{kConstant, 0}, {kConstant, 1}});
  for (size_t i = 0; i < operands.size(); ++i) {
    for (RawExpr& operand : operands[i].Shrunk()) {
      smaller.emplace_back(*this).operands[i] = std::move(operand);
    }
  }
  return smaller;
}

int64_t RawExprGenerator::Huge() {
  constexpr int64_t kHuge[] = {INT64_MAX, INT64_MAX - 1, int64_t{1} << 62, int64_t{1} << 32};
  return kHuge[Below(4)];
}

RawExpr RawExprGenerator::Leaf() {
  if (Below(5) < 3) return {kSymbol, Below(use_indices ? kSymbolCount : kFirstIndex)};
  if (use_huge_numbers && Below(3) == 0) return {kConstant, Below(2) ? Huge() : -Huge() - Below(2)};
  constexpr int64_t kConstants[] = {-4, -2, -1, 0, 1, 1, 2, 2, 3, 4, 4, 6, 8};
  return {kConstant, kConstants[Below(std::size(kConstants))]};
}

RawExpr RawExprGenerator::Number(int depth) {
  if (depth == 0 || Below(6) == 0) return Leaf();
  if (!earlier_.empty() && Below(5) == 0) return earlier_[Below(earlier_.size())];
  constexpr RawExpr::Op kOps[] = {kAdd, kAdd,      kAdd,       kSub,     kSub,      kMul, kMul,
                                  kMul, kFloorDiv, kFloorDiv,  kCeilDiv, kTruncDiv, kMod, kMod,
                                  kMin, kMax,      kBroadcast, kSelect,  kNot};
  const RawExpr::Op op = kOps[Below(std::size(kOps))];
  RawExpr result{op, 0, {op == kSelect || op == kNot ? Condition(depth - 1) : Number(depth - 1)}};
  if (op != kNot) result.operands.push_back(Number(static_cast<int>(Below(depth))));
  if (op == kSelect) result.operands.push_back(Number(depth - 1));
  if (op == kMod && Below(3) == 0) {
    const RawExpr quotient{kFloorDiv, 0, result.operands};
    result = {kSub, 0, {result.operands[0], {kMul, 0, {result.operands[1], quotient}}}};
  }
  if (depth <= 2) earlier_.push_back(result);
  return result;
}

RawExpr RawExprGenerator::Condition(int depth) {
  if (depth > 0 && Below(5) == 0) {
    return {Below(2) ? kAnd : kOr, 0, {Condition(depth - 1), Condition(depth - 1)}};
  }
  if (Below(8) == 0) {
    const RawExpr remainder{kMod, 0, {Number(depth), {kConstant, 2 + Below(3)}}};
    return {kEqual, 0, {remainder, {kConstant, Below(4) / 3}}};
  }
  constexpr RawExpr::Op kOps[] = {kEqual, kEqual, kNotEqual, kLess, kLessEqual, kCanBroadcast};
  return {
      kOps[Below(std::size(kOps))], 0, {Number(depth), Number(static_cast<int>(Below(depth + 1)))}};
}

RawExpr RawExprGenerator::Extent() {
  switch (Below(6)) {
    case 0:
      return {kAdd, 0, {{kSymbol, 1}, {kSymbol, 2}}};
    case 1:
      return {kMul, 0, {Extent(), {kConstant, 2 + Below(3)}}};
    case 2:
      return {kSymbol, Below(kFirstIndex)};
    case 3:
      return {kSymbol, 0};
    default:
      return {kConstant, 2 + Below(3)};
  }
}

RawExpr RawExprGenerator::Offset(int depth) {
  const auto join = [](const RawExpr& outer, const RawExpr& extent, const RawExpr& inner) {
    return RawExpr{kAdd, 0, {{kMul, 0, {outer, extent}}, inner}};
  };
  if (depth == 0) return join(Leaf(), Extent(), {kSymbol, kFirstIndex + Below(3)});
  const auto split = [&](const RawExpr& offset, const RawExpr& extent) {
    const RawExpr outer{kFloorDiv, 0, {offset, extent}};
    if (Below(4) == 0) return std::pair(outer, RawExpr{kMod, 0, {offset, extent}});
    return std::pair(outer, RawExpr{kSub, 0, {offset, {kMul, 0, {outer, extent}}}});
  };
  const RawExpr m = Extent();
  const RawExpr n = Extent();
  const auto [rows, k] = split(Offset(depth - 1), n);
  const auto [i, j] = split(rows, m);
  RawExpr offset = join(join(i, n, k), m, j);
  if (Below(2) == 0) return offset;
  return {Below(2) ? kFloorDiv : kMod, 0, {offset, {kMul, 0, {Below(2) ? m : n, Extent()}}}};
}

Point RawExprGenerator::RandomPoint() {
  const int64_t limit = Below(3) == 0 ? 3 : Below(4) == 0 ? 20 : 9;
  Point point = {Below(limit), Below(limit), Below(limit), Below(2 * limit) - limit};
  const auto index = [&](int64_t extent) { return extent == 0 ? -1 : Below(extent); };
  point[4] = index(point[0]);
  point[5] = index(point[1] + point[2]);
  point[6] = index(4);
  if (use_huge_numbers && Below(4) == 0) point[0] = Huge();
  if (use_huge_numbers && Below(4) == 0) point[3] = Below(2) ? Huge() : -Huge() - 1;
  return point;
}

}  // namespace pliant::shape
