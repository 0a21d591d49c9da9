// Answers questions about dims whose values are unknown until run time.
#ifndef PLIANT_SHAPE_ANALYSIS_CONSTRAINT_GRAPH_H_
#define PLIANT_SHAPE_ANALYSIS_CONSTRAINT_GRAPH_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

// Both ends are included.
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
};

enum class FactKind { kDimEquality, kCollapseEquality, kRange, kDivisibility, kBroadcast, kOther };

struct Fact {
  // As simplified by the facts before it, so testing all conditions in order enforces them all.
  Expr condition;
  FactKind kind = FactKind::kOther;
  // Who asked for it, such as "node '/Add_1' (Add)" or "--dim seq=1..512".
  std::string origin;
};

// Holds dim equalities, collapse equalities, ranges and divisibility.
//
// Every query is conservative: true is a proof, false only means "not proved". A fact that would
// overflow int64 is dropped, never wrapped. A copy is a nested scope: what it learns stays in it.
class ConstraintGraph {
 public:
  explicit ConstraintGraph(ExprContext& context);
  ConstraintGraph(const ConstraintGraph& other);
  ConstraintGraph& operator=(const ConstraintGraph& other);
  ~ConstraintGraph();

  ExprContext& context() const;

  // Records that `condition` holds. Returns what must be checked at run time for that to be so,
  // which is the constant 1 if it was provable. If it contradicts what is known, nothing is
  // recorded, and the error names `origin` and the origins of the facts in its way.
  absl::StatusOr<Expr> Require(Expr condition, const std::string& origin);

  // An expression with the same value wherever the facts hold. Provably equal dims become
  // identical as far as possible, older symbols being preferred.
  Expr Simplify(Expr expr) const;

  bool Proves(Expr condition) const;
  bool Refutes(Expr condition) const;
  bool ProvesEqual(Expr a, Expr b) const;

  // Whether both lists cover the same number of elements, as [b, s, 12, 64] and [b*s, 768] do.
  bool SameElementCount(absl::Span<const Expr> a, absl::Span<const Expr> b) const;

  Range RangeOf(Expr expr) const;

  // The greatest number known to divide `expr`: 1 if nothing is known, 0 if `expr` is 0.
  int64_t DivisorOf(Expr expr) const;

  // What was required and not provable, oldest first.
  absl::Span<const Fact> facts() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The condition under which two dims broadcast. Require it, then Simplify(Broadcast(a, b)).
Expr CanBroadcast(Expr a, Expr b);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_CONSTRAINT_GRAPH_H_
