// Symbolic int64 expressions. They stand for dims, indices, guards and buffer sizes whose values
// are not known until a call gives the sizes of its inputs.
//
// An ExprContext owns the expressions, and an Expr is a small handle to one of them:
//
//   ExprContext context;
//   Expr batch = context.Dim("batch");
//   Expr seq = context.Dim("seq");
//   Expr rows = batch * seq;
//
//   rows == seq * batch                 // True, because both have one canonical form.
//   FloorDiv(rows * 768, 64)            // 12*batch*seq
//   Mod(rows * 768, 64).constant()      // 0
//   Less(context.Index("i", seq), seq)  // The constant 1, because an index is below its extent.
//   Min(seq, 512)                       // It stays min(seq, 512), since nothing here bounds seq.
//
// Every function below simplifies its result to a canonical form, and the context keeps one copy of
// each form. So `==` only compares two pointers. If it is true, the two expressions always have the
// same value. If it is false, they still may: these functions use only what the kind of each symbol
// implies. To reason with what a model requires, such as seq <= 512, ask a ConstraintGraph.
//
// An expression has no value, and is called undefined, for sizes at which it overflows int64 or
// divides by zero. Simplifying keeps the value wherever the form that was written has one, and may
// give it a value elsewhere. For example, FloorDiv(batch * seq, batch) becomes seq, which has a
// value even if batch is 0. Code that needs a divisor to be non-zero must therefore require that
// itself. Near the ends of int64, the canonical form may overflow where the written one would not.
// It is then undefined, and never a wrong number.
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

// The operation at the root of an expression. Each comment lists the operands, as Expr::operands()
// gives them. There is no kind for subtraction or for most comparisons: a - b is a + (-1)*b, and
// a <= b is kNonNegative of b - a. A condition is an expression whose value is 0 or 1.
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

// What is known about a symbol before any fact is.
enum class SymbolKind {
  kDim,    // The size of a tensor along one axis. It is at least 0.
  kValue,  // Any int64, such as one that is read from a tensor
  kIndex,  // A loop variable. It is at least 0, and less than its extent.
};

// A handle to an expression, to be passed by value. It stays valid as long as its context does, and
// must not be combined with an expression of another context. A default-constructed Expr is null.
// It converts to false, and can only be compared and hashed.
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

  // Returns the value if the expression is a constant, and nothing otherwise.
  std::optional<int64_t> constant() const;
  bool Is(int64_t value) const { return constant() == value; }

  // Only a symbol has a name and a symbol kind, and only an index symbol has an extent.
  const std::string& name() const;
  SymbolKind symbol_kind() const;
  Expr extent() const;

  // Returns the symbols that occur in the expression, each once and in a fixed order. The symbols
  // in an index's extent do not count, so an index over seq does not use seq.
  absl::Span<const Expr> symbols() const;
  bool Uses(Expr symbol) const;

  // Returns text that ParseExpr reads back, such as `min(seq, 512) + 2*batch` or `seq <= 512`.
  std::string ToString() const;

 private:
  const ExprNode* node_ = nullptr;
};

// The shape of a tensor, with its outermost dim first.
using Dims = std::vector<Expr>;

// Owns expressions, and frees none until it is destroyed. Making an expression changes its context,
// so only one thread at a time may use a context and the expressions in it.
class ExprContext {
 public:
  ExprContext();
  ~ExprContext();
  ExprContext(const ExprContext&) = delete;
  ExprContext& operator=(const ExprContext&) = delete;

  Expr Constant(int64_t value);
  Expr Undefined();

  // Each returns the symbol of that kind and name, and makes it on the first call. Two indices are
  // the same symbol only if their extents are the same too. A name may be any text.
  Expr Dim(absl::string_view name);
  Expr Value(absl::string_view name);
  Expr Index(absl::string_view name, Expr extent);

  // Returns a dim or value symbol that no earlier call has returned, as for the number of elements
  // that NonZero finds. Its name is `stem` followed by a number.
  Expr Fresh(SymbolKind kind, absl::string_view stem);

  // The sum of no terms is 0, and the product of no factors is 1.
  Expr Sum(absl::Span<const Expr> terms);
  Expr Product(absl::Span<const Expr> factors);

  // The tables are for the simplifier inside this library.
  struct Tables;
  Tables& tables() { return *tables_; }

 private:
  std::unique_ptr<Tables> tables_;
};

// Lets an operand be written as a plain integer, as in `seq + 1`. At least one operand of each call
// must be an Expr, because that is where the context comes from.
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

// These round down, up and toward zero, so -7 divided by 2 gives -4, -3 and -3. ONNX's Div is
// TruncDiv. Mod is the remainder of FloorDiv, and so has the sign of `b`.
Expr FloorDiv(Operand a, Operand b);
Expr CeilDiv(Operand a, Operand b);
Expr TruncDiv(Operand a, Operand b);
Expr Mod(Operand a, Operand b);

Expr Min(Operand a, Operand b);
Expr Max(Operand a, Operand b);

// Returns the size that two dims broadcast to, which is `b` if `a` is 1, and `a` otherwise. The
// result means nothing unless CanBroadcast(a, b) holds, so the caller must require that.
Expr Broadcast(Expr a, Expr b);

// Returns `a` where the condition holds, and `b` elsewhere. The other side may be undefined there.
Expr Select(Expr condition, Operand a, Operand b);

// Each of these returns a condition, whose value is 1 where it holds and 0 elsewhere. Equal(a, b)
// is thus a question about a call's sizes, while `a == b` asks whether two handles are the same.
Expr Equal(Operand a, Operand b);
Expr NotEqual(Operand a, Operand b);
Expr Less(Operand a, Operand b);
Expr LessEqual(Operand a, Operand b);
Expr And(Expr a, Expr b);
Expr Or(Expr a, Expr b);
Expr Not(Expr condition);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_EXPR_H_
