// Symbolic int64 expressions: dims, indices, guards and buffer sizes.
//
// Expressions are interned and canonical, so `==` compares pointers. Identical expressions have
// equal values; different ones may too, which is a question for ConstraintGraph.
//
// An expression is undefined at an assignment where it overflows int64 or divides by zero. The
// functions here preserve the value wherever the unsimplified form is defined, and may define it
// elsewhere: FloorDiv(b * s, b) is s. Whoever needs a divisor to be non-zero must require it.
// Near the ends of int64 the canonical form may overflow where the written one would not; it is
// then undefined, never a wrong number.
#ifndef PLIANT_SHAPE_ANALYSIS_EXPR_H_
#define PLIANT_SHAPE_ANALYSIS_EXPR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace pliant::shape {

class ExprContext;
struct ExprNode;

enum class ExprKind {
  kConstant,
  kSymbol,
  kAdd,          // Two or more terms, none a sum. A constant comes last.
  kMul,          // Two or more factors, none a sum or a product. A constant comes first.
  kFloorDiv,     // (a, b)
  kMod,          // (a, b), with the sign of b
  kMin,          // (a, b)
  kMax,          // (a, b)
  kBroadcast,    // (a, b): BroadcastDims. Rules may assume that the two are compatible dims.
  kSelect,       // (condition, a, b). Only the chosen side need be defined.
  kIsZero,       // (a): 1 if a == 0, else 0
  kNonNegative,  // (a): 1 if a >= 0, else 0
  kAnd,          // (a, b) of conditions: 0 if either is 0, even if the other is undefined
  kOr,           // (a, b) of conditions: 1 if either is 1, even if the other is undefined
  kUndefined,    // Undefined everywhere
};

enum class SymbolKind {
  kDim,    // At least 0
  kValue,  // Any int64, such as one read from a tensor
  kIndex,  // A loop variable: 0 <= index < extent
};

// A handle that stays valid as long as its context. A default-constructed one is null.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const ExprNode* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  friend bool operator==(Expr a, Expr b) = default;
  template <typename H>
  friend H AbslHashValue(H state, Expr expr) {
    return H::combine(std::move(state), expr.node_);
  }

  const ExprNode* node() const { return node_; }
  ExprContext& context() const;
  ExprKind kind() const;
  absl::Span<const Expr> operands() const;

  std::optional<int64_t> constant() const;
  bool Is(int64_t value) const { return constant() == value; }

  // For symbols only, and extent() for index symbols only.
  const std::string& name() const;
  SymbolKind symbol_kind() const;
  Expr extent() const;

  // The symbols that occur, each once, in a fixed order. An index's extent does not occur in it.
  absl::Span<const Expr> symbols() const;
  bool Uses(Expr symbol) const;

  // Text that ParseExpr reads back, such as `min(seq, 512) + 2*batch` or `seq <= 512`.
  std::string ToString() const;

 private:
  const ExprNode* node_ = nullptr;
};

using Dims = std::vector<Expr>;

// Owns expressions. Not thread-safe.
class ExprContext {
 public:
  ExprContext();
  ~ExprContext();
  ExprContext(const ExprContext&) = delete;
  ExprContext& operator=(const ExprContext&) = delete;

  Expr Constant(int64_t value);
  Expr Undefined();

  // The same kind, name and extent give the same symbol. A name is any text.
  Expr Dim(absl::string_view name);
  Expr Value(absl::string_view name);
  Expr Index(absl::string_view name, Expr extent);

  // A dim or value symbol that no earlier call has returned, named `stem` plus a number.
  Expr Fresh(SymbolKind kind, absl::string_view stem);

  // Both accept an empty list.
  Expr Sum(absl::Span<const Expr> terms);
  Expr Product(absl::Span<const Expr> factors);

  struct Tables;
  Tables& tables() { return *tables_; }

 private:
  std::unique_ptr<Tables> tables_;
};

// An operand that may be written as a plain integer. At least one in each call is an Expr.
struct Operand {
  Operand(Expr value) : expr(value) {}
  Operand(int64_t value) : constant(value) {}
  Expr expr;
  int64_t constant = 0;
};

Expr operator+(Operand a, Operand b);
Expr operator-(Operand a, Operand b);
Expr operator*(Operand a, Operand b);
Expr operator-(Expr a);
Expr FloorDiv(Operand a, Operand b);
Expr CeilDiv(Operand a, Operand b);
Expr TruncDiv(Operand a, Operand b);  // Rounds toward zero, as ONNX's Div does.
Expr Mod(Operand a, Operand b);
Expr Min(Operand a, Operand b);
Expr Max(Operand a, Operand b);
Expr Broadcast(Expr a, Expr b);
Expr Select(Expr condition, Operand a, Operand b);

// Conditions are expressions whose value is 0 or 1.
Expr Equal(Operand a, Operand b);
Expr NotEqual(Operand a, Operand b);
Expr Less(Operand a, Operand b);
Expr LessEqual(Operand a, Operand b);
Expr And(Expr a, Expr b);
Expr Or(Expr a, Expr b);
Expr Not(Expr condition);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_EXPR_H_
