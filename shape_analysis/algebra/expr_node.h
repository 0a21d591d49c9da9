// What an Expr points to, and how nodes are interned and ordered. Private to this library.
#ifndef PLIANT_SHAPE_ANALYSIS_ALGEBRA_EXPR_NODE_H_
#define PLIANT_SHAPE_ANALYSIS_ALGEBRA_EXPR_NODE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "shape_analysis/algebra/polynomial.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

struct ExprNode {
  // These five identify the node. For an index symbol, `extent` is set.
  ExprKind kind = ExprKind::kUndefined;
  int64_t value = 0;  // Of a constant, or the SymbolKind of a symbol
  std::string name;
  Expr extent;
  std::vector<Expr> operands;

  ExprContext* context = nullptr;
  int64_t age = 0;     // Lower is older.
  int depth = 0;       // Greater than that of the operands and the extent
  int tree_size = 1;   // The number of nodes if none were shared. It saturates.
  bool fresh = false;  // Made by ExprContext::Fresh
  bool has_index = false;
  bool has_group = false;
  bool total = true;  // Nothing but overflow can make it undefined.
  std::vector<Expr> symbols;
  Polynomial polynomial;
};

// The node with exactly these operands. Applies no rule.
Expr Intern(ExprKind kind, absl::Span<const Expr> operands);

// The canonical order. It depends on structure and names alone, so it is the same in any context.
bool Precedes(Expr a, Expr b);

bool IsCondition(Expr expr);
bool IsIndex(Expr expr);
bool ShareSymbols(Expr a, Expr b);

// Min, max, broadcast, and, or: a nest of one of these kinds is a left-leaning chain of leaves in
// canonical order. Any other expression is its own only leaf.
std::vector<Expr> Leaves(ExprKind kind, Expr expr);
Expr Chain(ExprKind kind, std::vector<Expr> leaves);

// The chain of `leaves`, which were taken from `a` and `b`. Unless it is just those two side by
// side, it is made again by `join`, leaf by leaf. The parser does the same, and so finds nothing
// more to simplify.
Expr SettledChain(ExprKind kind, std::vector<Expr> leaves, Expr a, Expr b,
                  absl::FunctionRef<Expr(Expr, Expr)> join);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_ALGEBRA_EXPR_NODE_H_
