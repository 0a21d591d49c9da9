// The facts that rules may use, with the answers computed from them. Private to this library.
#ifndef PLIANT_SHAPE_ANALYSIS_DOMAINS_SCOPE_H_
#define PLIANT_SHAPE_ANALYSIS_DOMAINS_SCOPE_H_

#include <memory>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "shape_analysis/algebra/polynomial.h"
#include "shape_analysis/domains/divisibility.h"
#include "shape_analysis/domains/intervals.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

// pattern == replacement, applied from left to right.
struct Rewrite {
  Term pattern;
  Polynomial replacement;
};

// `value` is a multiple of `modulus`.
struct Multiple {
  Polynomial value;
  int64_t modulus = 1;
};

// The plain constructors and ConstraintGraph::Simplify run the same rules, the first in a scope
// with no facts. Facts do not change once a question has been asked.
struct Scope {
  explicit Scope(ExprContext& owner);
  ~Scope();

  ExprContext& context;
  bool has_facts = false;
  // Of symbols, by expressions whose own symbols may have been replaced since. May be null.
  std::shared_ptr<const absl::flat_hash_map<Expr, Expr>> replacements;
  std::vector<Rewrite> rewrites;
  absl::flat_hash_map<Expr, Interval> atom_ranges;
  std::vector<Polynomial> inequalities;  // Each is at least 0.
  std::vector<Multiple> multiples;
  absl::flat_hash_map<Expr, bool> truths;
  std::vector<Expr> disjunctions;

  absl::flat_hash_map<Expr, Interval> intervals;
  absl::flat_hash_map<Expr, Congruence> congruences;
  absl::flat_hash_map<Expr, Expr> simplified;
  // Of the outermost call of Simplify that is running.
  int simplify_nesting = 0;
  int simplify_rounds = 0;
  int facts_applied = 0;

  // The result of `rule`, which runs only the first time that the operation is asked for.
  Expr Memoize(ExprKind kind, Expr a, Expr b, absl::FunctionRef<Expr()> rule);

  // Memoize, for rules that may undo one another. Nested too deeply in such rules, it gives the
  // operation as it stands. `b` may be null.
  Expr MemoizeOrKeep(ExprKind kind, Expr a, Expr b, absl::FunctionRef<Expr()> rule);

 private:
  int rule_nesting_ = 0;
  absl::flat_hash_map<std::tuple<ExprKind, Expr, Expr>, Expr> built_;
};

// The scope without facts.
Scope& PlainScope(ExprContext& context);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_DOMAINS_SCOPE_H_
