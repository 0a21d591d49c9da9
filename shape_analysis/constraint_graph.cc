#include "shape_analysis/constraint_graph.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/domains/fact_set.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// Finding the fewest facts to blame replays the others once for each.
constexpr size_t kMaxMinimizedFacts = 24;

// A condition as it was required, before any fact simplified it.
struct Requirement {
  Expr condition;
  std::string origin;
};

bool IsBroadcastCondition(Expr condition) {
  const std::vector<Expr> leaves = Leaves(ExprKind::kOr, condition);
  bool tests_for_one = false;
  for (Expr leaf : leaves) {
    if (!ZeroOperand(leaf)) return false;
    tests_for_one = tests_for_one || PolynomialOf(leaf.operands()[0]).constant_term() == -1;
  }
  return leaves.size() <= 3 && tests_for_one;
}

FactKind Classify(Scope& scope, Expr condition) {
  if (condition.kind() == ExprKind::kNonNegative) return FactKind::kRange;
  if (condition.kind() == ExprKind::kOr) {
    return IsBroadcastCondition(condition) ? FactKind::kBroadcast : FactKind::kOther;
  }
  if (const Expr tested = NonZeroOperand(condition)) {
    const Interval range = IntervalOf(scope, tested);
    return range.min == 0 || range.max == 0 ? FactKind::kRange : FactKind::kOther;
  }
  if (!ZeroOperand(condition)) return FactKind::kOther;
  const Polynomial& p = PolynomialOf(condition.operands()[0]);
  if (p.SoleAtom() && p.SoleAtom().kind() == ExprKind::kMod) return FactKind::kDivisibility;
  return p.terms()[0].atoms.size() > 1 ? FactKind::kCollapseEquality : FactKind::kDimEquality;
}

bool Contradicts(Expr condition, const std::vector<const Requirement*>& known) {
  FactSet facts(condition.context());
  for (const Requirement* requirement : known) {
    if (!facts.Add(requirement->condition)) return true;
  }
  return !facts.Add(condition);
}

// The requirements that stand in the way of `condition`, oldest first.
std::vector<const Requirement*> Blame(Expr condition, const std::vector<Requirement>& known) {
  std::vector<const Requirement*> blamed;
  std::vector<bool> reached(known.size());
  const auto reach_from = [&](Expr from) {
    for (size_t i = 0; i < known.size(); ++i) {
      if (reached[i] || !ShareSymbols(from, known[i].condition)) continue;
      reached[i] = true;
      blamed.push_back(&known[i]);
    }
  };
  reach_from(condition);
  for (size_t next = 0; next < blamed.size();) reach_from(blamed[next++]->condition);
  std::ranges::sort(blamed);
  // Drops runs of requirements that the contradiction survives, halving their length.
  for (size_t run = std::max<size_t>(blamed.size() / 2, 1); run > 0; run /= 2) {
    if (blamed.size() > run * kMaxMinimizedFacts) break;
    for (size_t start = 0; start < blamed.size();) {
      std::vector<const Requirement*> fewer;
      for (size_t i = 0; i < blamed.size(); ++i) {
        if (i < start || i >= start + run) fewer.push_back(blamed[i]);
      }
      if (Contradicts(condition, fewer)) {
        blamed = std::move(fewer);
      } else {
        start += run;
      }
    }
  }
  return blamed;
}

absl::Status ContradictionError(const Requirement& failed, const std::vector<Requirement>& known) {
  if (failed.condition.symbols().empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(failed.origin, " requires a condition on shapes that never holds"));
  }
  std::string reasons;
  for (const Requirement* other : Blame(failed.condition, known)) {
    absl::StrAppend(&reasons, reasons.empty() ? "but " : ", and ", other->origin, " requires ",
                    other->condition.ToString());
  }
  return absl::InvalidArgumentError(absl::StrCat(failed.origin, " requires ",
                                                 failed.condition.ToString(), ", ",
                                                 reasons.empty() ? "which never holds" : reasons));
}

}  // namespace

struct ConstraintGraph::State {
  explicit State(ExprContext& owner) : context(&owner), knowledge(owner) {}

  ExprContext* context;
  FactSet knowledge;
  std::vector<Fact> facts;
  std::vector<Requirement> requirements;
  // Digesting a condition may leave it in a form from which the prover cannot get it back.
  absl::flat_hash_set<Expr> required;
};

ConstraintGraph::ConstraintGraph(ExprContext& context) : state_(std::make_unique<State>(context)) {}
ConstraintGraph::ConstraintGraph(const ConstraintGraph& other)
    : state_(std::make_unique<State>(*other.state_)) {
  CountSteps(context(), std::ssize(state_->required));
}
ConstraintGraph::~ConstraintGraph() = default;

ConstraintGraph& ConstraintGraph::operator=(const ConstraintGraph& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}

ExprContext& ConstraintGraph::context() const { return *state_->context; }
absl::Span<const Fact> ConstraintGraph::facts() const { return state_->facts; }

absl::StatusOr<Expr> ConstraintGraph::Require(Expr condition, const std::string& origin) {
  condition = MakeCondition(PlainScope(context()), condition);
  const Expr whole = Simplify(condition);
  if (whole.Is(1)) {
    state_->required.insert(condition);
    return whole;
  }
  FactSet knowledge = state_->knowledge;
  std::vector<Fact> added;
  for (Expr part : Leaves(ExprKind::kAnd, whole)) {
    if (state_->required.contains(part)) continue;
    const Expr check = added.empty() ? part : shape::Simplify(knowledge.scope(), part);
    if (check.Is(1)) continue;
    if (!IsCondition(check)) return ContradictionError({condition, origin}, state_->requirements);
    added.push_back({check, Classify(knowledge.scope(), check), origin});
    if (!knowledge.Add(check)) return ContradictionError({condition, origin}, state_->requirements);
  }
  state_->knowledge = std::move(knowledge);
  state_->requirements.push_back({condition, origin});
  state_->required.insert(condition);
  for (Expr part : Leaves(ExprKind::kAnd, condition)) state_->required.insert(part);
  Expr checks = context().Constant(1);
  for (Fact& fact : added) {
    checks = And(checks, fact.condition);
    state_->required.insert(fact.condition);
    state_->facts.push_back(std::move(fact));
  }
  return checks;
}

Expr ConstraintGraph::Simplify(Expr expr) const {
  if (expr.constant()) return expr;
  const auto was_required = [&](Expr e) { return IsCondition(e) && state_->required.contains(e); };
  if (was_required(expr)) return context().Constant(1);
  const Expr result = shape::Simplify(state_->knowledge.scope(), expr);
  return was_required(result) ? context().Constant(1) : result;
}

bool ConstraintGraph::Proves(Expr condition) const {
  return Simplify(MakeCondition(PlainScope(context()), condition)).Is(1);
}

bool ConstraintGraph::Refutes(Expr condition) const {
  return Simplify(condition).Is(0) || Proves(Not(condition));
}

bool ConstraintGraph::ProvesEqual(Expr a, Expr b) const {
  if (a == b) return true;
  const Expr x = Simplify(a);
  const Expr y = Simplify(b);
  return x == y || Proves(Equal(x, y)) || ((x != a || y != b) && Proves(Equal(a, b)));
}

bool ConstraintGraph::SameElementCount(absl::Span<const Expr> a, absl::Span<const Expr> b) const {
  const Expr x = context().Product(a);
  return x.kind() != ExprKind::kUndefined && ProvesEqual(x, context().Product(b));
}

Range ConstraintGraph::RangeOf(Expr expr) const {
  Scope& scope = state_->knowledge.scope();
  const Expr simplified = Simplify(expr);
  Interval range = Intersect(IntervalOf(scope, simplified), IntervalOf(scope, expr));
  if (!scope.inequalities.empty()) {
    range = Intersect(range, IntervalOf(scope, PolynomialOf(simplified)));
  }
  const auto narrow = [](Wide value) {
    return static_cast<int64_t>(std::clamp<Wide>(value, kInt64Min, kInt64Max));
  };
  return {narrow(range.min), narrow(range.max)};
}

int64_t ConstraintGraph::DivisorOf(Expr expr) const {
  Scope& scope = state_->knowledge.scope();
  const Wide divisor = CongruenceOf(scope, PolynomialOf(Simplify(expr))).Divisor();
  // Only the divisor of INT64_MIN does not fit.
  return static_cast<int64_t>(FitsInt64(divisor) ? divisor : divisor / 2);
}

// A set of dims broadcasts if every two of them do. Comparing the members, not the sets' results,
// keeps rules that assume a broadcast to be legal out of the condition.
Expr CanBroadcast(Expr a, Expr b) {
  Expr all = a.context().Constant(1);
  if (a == b) return all;
  for (Expr x : Leaves(ExprKind::kBroadcast, a)) {
    for (Expr y : Leaves(ExprKind::kBroadcast, b)) {
      all = And(all, Or(Equal(x, y), Or(Equal(x, 1), Equal(y, 1))));
    }
  }
  return all;
}

}  // namespace pliant::shape
