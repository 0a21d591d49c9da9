// Answers questions about dims whose values are unknown until run time.
//
// The importer tells the graph what each operator requires of its operands' shapes, and later
// passes ask what follows from that. Suppose that a model needs the length `keys` of its mask to
// equal the length `seq` of its tokens, and has a position table of 512 rows:
//
//   ConstraintGraph graph(context);
//   graph.Require(Equal(keys, seq), "the mask");      // The check keys == seq
//   graph.Require(LessEqual(seq, 512), "the table");  // The check seq <= 512
//   graph.Require(LessEqual(keys, 600), "a slice");   // The constant 1: it needs no check.
//
//   graph.Simplify(Min(keys, 512))      // seq, if that symbol was made before keys
//   graph.RangeOf(2 * keys)             // From 0 to 1024
//   graph.Proves(LessEqual(keys, 512))  // True
//   graph.Proves(LessEqual(seq, 100))   // False, and so is Refutes: it depends on the call.
//
//   graph.Require(Equal(seq, 600), "--dim");
//   // The error "--dim requires seq == 600, but the table requires seq <= 512"
//
// The answers are true of every call that passes the checks that Require returned. Whoever calls
// Require must therefore see to it that its check is made at run time, or is known to hold.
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

// The values from `min` to `max`, both included. An end that is not known is that of int64.
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
};

// The form of a fact, as `pliant inspect` reports it.
enum class FactKind {
  kDimEquality,       // total == past + seq
  kCollapseEquality,  // batch*seq == rows, as when a reshape merges dims
  kRange,             // seq <= 512
  kDivisibility,      // width % 8 == 0
  kBroadcast,         // a == b || a == 1 || b == 1
  kOther,
};

// A condition that was required, and did not follow from the facts before it.
struct Fact {
  // The earlier facts have been used to simplify it, so it may not mean the same by itself. Testing
  // all the conditions in order enforces all that was required.
  Expr condition;
  FactKind kind = FactKind::kOther;
  // This says who asked for it, such as "node '/Add_1' (Add)" or "--dim seq=1..512".
  std::string origin;
};

// Holds the facts about the symbols of one ExprContext, which must outlive it.
//
// Every query is conservative: true is a proof, false only means "not proved". A fact that would
// overflow int64 is dropped, never wrapped. Queries make expressions, so even they are not
// thread-safe.
//
// A copy starts with the same facts, and what it learns stays in it. That makes it a nested scope,
// such as one side of a branch, or a kernel version that may assume its guard.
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

  // Returns an expression that has the same value wherever the facts hold. Dims that are provably
  // equal become identical as far as possible, and the symbol that was made first is the one kept.
  Expr Simplify(Expr expr) const;

  // Proves says that the condition holds wherever the facts do, and Refutes that it fails wherever
  // they hold. If both are false, nothing is known.
  bool Proves(Expr condition) const;
  bool Refutes(Expr condition) const;
  bool ProvesEqual(Expr a, Expr b) const;

  // Returns whether both shapes provably have the same number of elements, as [b, s, 12, 64] and
  // [b*s, 768] do.
  bool SameElementCount(absl::Span<const Expr> a, absl::Span<const Expr> b) const;

  // Returns a range that holds every value that `expr` can have. It may be wider than it need be.
  Range RangeOf(Expr expr) const;

  // Returns the greatest number that is known to divide `expr`. That is 1 if nothing is known, and
  // 0 if `expr` is always 0.
  int64_t DivisorOf(Expr expr) const;

  // Returns the facts, the oldest first. The span is valid until the next call to Require.
  absl::Span<const Fact> facts() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Returns the condition under which two dims broadcast: they are equal, or one of them is 1. Once
// it has been required, Simplify(Broadcast(a, b)) gives the dim of the result.
Expr CanBroadcast(Expr a, Expr b);

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_CONSTRAINT_GRAPH_H_
