#include "shape_analysis/substitute.h"

#include <algorithm>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/integer_math.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

Expr SubstituteOnce(Expr expr, const Substitution& replacements, Substitution& done) {
  const auto is_replaced = [&](Expr symbol) { return replacements.contains(symbol); };
  if (std::ranges::none_of(expr.symbols(), is_replaced)) return expr;
  if (expr.kind() == ExprKind::kSymbol) return replacements.at(expr);
  if (auto found = done.find(expr); found != done.end()) return found->second;
  const Expr result = Rebuild(PlainScope(expr.context()), expr,
                              [&](Expr part) { return SubstituteOnce(part, replacements, done); });
  done.emplace(expr, result);
  return result;
}

class Evaluator {
 public:
  explicit Evaluator(const Assignment& values) : values_(values) {}

  std::optional<int64_t> Value(Expr expr) {
    if (expr.constant()) return expr.constant();
    if (expr.kind() == ExprKind::kSymbol) {
      const auto found = values_.find(expr);
      return found == values_.end() ? std::nullopt : std::optional(found->second);
    }
    if (expr.node()->tree_size <= kMaxRepeatedTreeSize) return Compute(expr);
    if (auto found = done_.find(expr); found != done_.end()) return found->second;
    const std::optional<int64_t> value = Compute(expr);
    done_.emplace(expr, value);
    return value;
  }

 private:
  static constexpr int kMaxRepeatedTreeSize = 16;

  // The normal form reorders and multiplies out what was written, so its partial sums, and the
  // difference that a comparison tests, are not held to int64.
  std::optional<Wide> WideValue(Expr expr) {
    if (!PolynomialOf(expr).valid()) return std::nullopt;
    Wide sum = 0;
    for (const Term& term : PolynomialOf(expr).terms()) {
      Wide product = term.coefficient;
      for (Expr atom : term.atoms) {
        const std::optional<int64_t> factor = Value(atom);
        if (!factor) return std::nullopt;
        product = SaturatingMul(product, *factor);
      }
      sum += product;
      if (Abs(product) >= kInfinity || Abs(sum) >= kInfinity) return std::nullopt;
    }
    return sum;
  }

  std::optional<int64_t> Compute(Expr expr) {
    const ExprKind kind = expr.kind();
    const absl::Span<const Expr> operands = expr.operands();
    if (kind == ExprKind::kUndefined) return std::nullopt;
    if (kind == ExprKind::kAdd || kind == ExprKind::kMul) {
      const std::optional<Wide> value = WideValue(expr);
      if (!value || !FitsInt64(*value)) return std::nullopt;
      return static_cast<int64_t>(*value);
    }
    if (kind == ExprKind::kIsZero || kind == ExprKind::kNonNegative) {
      const std::optional<Wide> value = WideValue(operands[0]);
      if (!value) return std::nullopt;
      return (kind == ExprKind::kIsZero ? *value == 0 : *value >= 0) ? 1 : 0;
    }
    const std::optional<int64_t> a = Value(operands[0]);
    if (kind == ExprKind::kSelect) return a ? Value(operands[*a != 0 ? 1 : 2]) : std::nullopt;
    return Combine(kind, a, Value(operands[1]));
  }

  static std::optional<int64_t> Combine(ExprKind kind, std::optional<int64_t> a,
                                        std::optional<int64_t> b) {
    if (kind == ExprKind::kAnd && (a == 0 || b == 0)) return 0;
    if (kind == ExprKind::kOr && (a == 1 || b == 1)) return 1;
    if (!a || !b) return std::nullopt;
    switch (kind) {
      case ExprKind::kFloorDiv:
        return CheckedFloorDiv(*a, *b);
      case ExprKind::kMod:
        return CheckedMod(*a, *b);
      case ExprKind::kMin:
        return std::min(*a, *b);
      case ExprKind::kMax:
        return std::max(*a, *b);
      case ExprKind::kBroadcast:
        return BroadcastDims(*a, *b);
      default:
        return a;  // Both sides of the `and` or `or` agree.
    }
  }

  const Assignment& values_;
  absl::flat_hash_map<Expr, std::optional<int64_t>> done_;
};

}  // namespace

Expr Substitute(Expr expr, const Substitution& replacements) {
  Substitution done;
  return SubstituteOnce(expr, replacements, done);
}

std::optional<int64_t> Evaluate(Expr expr, const Assignment& values) {
  return Evaluator(values).Value(expr);
}

std::optional<Expr> StrideAlong(Expr expr, Expr symbol) {
  ExprContext& context = expr.context();
  if (!expr.Uses(symbol)) return context.Constant(0);
  const Division parts = Divide(PolynomialOf(expr), Polynomial::Atom(symbol));
  const Expr stride = ToExpr(context, parts.quotient);
  if (stride.Uses(symbol) || ToExpr(context, parts.remainder).Uses(symbol)) return std::nullopt;
  return stride;
}

}  // namespace pliant::shape
