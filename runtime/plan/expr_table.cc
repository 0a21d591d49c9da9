#include "runtime/plan/expr_table.h"

#include <algorithm>

#include "shape_analysis/integer_math.h"

namespace pliant::runtime {
namespace {

// For the ops that are undefined if an operand is.
Value Apply(ExprOp op, int64_t a, int64_t b) {
  switch (op) {
    case ExprOp::kAdd:
      return shape::CheckedAdd(a, b);
    case ExprOp::kMul:
      return shape::CheckedMul(a, b);
    case ExprOp::kFloorDiv:
      return shape::CheckedFloorDiv(a, b);
    case ExprOp::kMod:
      return shape::CheckedMod(a, b);
    case ExprOp::kMin:
      return std::min(a, b);
    case ExprOp::kMax:
      return std::max(a, b);
    case ExprOp::kBroadcast:
      return shape::BroadcastDims(a, b);
    default:
      return std::nullopt;
  }
}

// And if `decisive` is false, and Or if it is true.
Value Connect(Value a, Value b, bool decisive) {
  if ((a && (*a != 0) == decisive) || (b && (*b != 0) == decisive)) return decisive;
  return a && b ? Value(!decisive) : std::nullopt;
}

Value Compute(const ExprEntry& entry, absl::Span<const Value> values) {
  const Value a = values[entry.operands[0]];
  const Value b = values[entry.operands[1]];
  switch (entry.op) {
    case ExprOp::kSelect:
      if (!a) return std::nullopt;
      return *a != 0 ? b : values[entry.operands[2]];
    case ExprOp::kIsZero:
      return a ? Value(*a == 0) : std::nullopt;
    case ExprOp::kNonNegative:
      return a ? Value(*a >= 0) : std::nullopt;
    case ExprOp::kAnd:
    case ExprOp::kOr:
      return Connect(a, b, entry.op == ExprOp::kOr);
    default:
      return a && b ? Apply(entry.op, *a, *b) : std::nullopt;
  }
}

}  // namespace

int OperandCount(ExprOp op) {
  switch (op) {
    case ExprOp::kConstant:
    case ExprOp::kSymbol:
    case ExprOp::kUndefined:
      return 0;
    case ExprOp::kIsZero:
    case ExprOp::kNonNegative:
      return 1;
    case ExprOp::kSelect:
      return 3;
    default:
      return 2;
  }
}

void EvaluateExprs(absl::Span<const ExprEntry> table, ExprId begin, ExprId end,
                   absl::Span<Value> values) {
  for (ExprId id = begin; id < end; ++id) {
    const ExprEntry& entry = table[id];
    if (entry.op != ExprOp::kConstant && entry.op != ExprOp::kSymbol) {
      values[id] = Compute(entry, values);
    }
  }
}

std::vector<bool> FindDependencies(absl::Span<const ExprEntry> table,
                                   absl::Span<const ExprId> roots) {
  std::vector<bool> used(table.size());
  for (const ExprId root : roots) used[root] = true;
  for (size_t id = table.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (int i = 0; i < OperandCount(table[id].op); ++i) used[table[id].operands[i]] = true;
  }
  return used;
}

}  // namespace pliant::runtime
