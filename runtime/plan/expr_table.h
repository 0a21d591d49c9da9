// A compiled model's expressions, as a flat table that one pass evaluates.
#ifndef PLIANT_RUNTIME_PLAN_EXPR_TABLE_H_
#define PLIANT_RUNTIME_PLAN_EXPR_TABLE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"

namespace pliant::runtime {

using ExprId = uint32_t;

// Absent where an expression overflows, divides by zero or uses a symbol that has no value yet.
using Value = std::optional<int64_t>;

// With the meanings of shape_analysis/expr.h, and the numbers of model.proto.
enum class ExprOp : uint8_t {
  kConstant,
  kSymbol,
  kAdd,
  kMul,
  kFloorDiv,
  kMod,
  kMin,
  kMax,
  kBroadcast,
  kSelect,
  kIsZero,
  kNonNegative,
  kAnd,
  kOr,
  kUndefined,
};

int OperandCount(ExprOp op);

struct ExprEntry {
  ExprOp op = ExprOp::kUndefined;
  std::array<ExprId, 3> operands = {};  // Earlier entries, and 0 where unused
};

// Computes values[begin, end), leaving constants and symbols as they are.
void EvaluateExprs(absl::Span<const ExprEntry> table, ExprId begin, ExprId end,
                   absl::Span<Value> values);

// For each entry, whether it is one of `roots` or occurs in one.
std::vector<bool> FindDependencies(absl::Span<const ExprEntry> table,
                                   absl::Span<const ExprId> roots);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_EXPR_TABLE_H_
