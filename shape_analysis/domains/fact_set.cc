#include "shape_analysis/domains/fact_set.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "shape_analysis/algebra/equations.h"
#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/domains/prover.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// Limits on the work for one added condition. Reaching them loses proofs, never soundness.
constexpr int kMaxInsertions = 64;
constexpr int kMaxCloseRevisits = 32;
constexpr int kMaxLooseRevisits = 4;
constexpr int kMaxRevisitedTreeSize = 64;

constexpr int64_t kStepsPerRecord = 8;

// p == 0 as a statement about divisibility, if it is `x % m == r`.
std::optional<Multiple> AsMultiple(const Polynomial& p) {
  const Expr atom = p.SoleAtom();
  if (!atom || atom.kind() != ExprKind::kMod || p.terms()[0].coefficient != 1) return std::nullopt;
  const int64_t modulus = atom.operands()[1].constant().value_or(0);
  if (modulus <= 1) return std::nullopt;
  return Multiple{PolynomialOf(atom.operands()[0]) + p.constant_term(), modulus};
}

void RecordInequality(Scope& scope, const Polynomial& p) {
  const Expr atom = p.SoleAtom();
  if (!atom || Abs(p.terms()[0].coefficient) != 1) {
    scope.inequalities.push_back(p);
    return;
  }
  Interval& range = scope.atom_ranges[atom];
  range = Intersect(range, p.LeadsNegative() ? Interval{.max = p.constant_term()}
                                             : Interval{.min = -p.constant_term()});
  // The prover opens the atom up, after which it needs the fact in this form.
  if (atom.kind() != ExprKind::kSymbol) scope.inequalities.push_back(p);
}

void RecordEquation(Scope& scope, const Polynomial& p) {
  if (std::optional<Multiple> multiple = AsMultiple(p)) {
    scope.multiples.push_back(*std::move(multiple));
    return;
  }
  if (std::optional<Rewrite> rewrite = Orient(p)) scope.rewrites.push_back(*std::move(rewrite));
  RecordInequality(scope, p);
  RecordInequality(scope, -p);
}

void Record(Scope& scope, Expr condition) {
  scope.truths[condition] = true;
  const Expr operand = condition.operands()[0];
  if (condition.kind() == ExprKind::kNonNegative) {
    RecordInequality(scope, PolynomialOf(operand));
  } else if (ZeroOperand(condition)) {
    RecordEquation(scope, PolynomialOf(operand));
  } else if (condition.kind() == ExprKind::kIsZero) {
    scope.truths[operand] = false;
  } else {
    scope.truths[Not(condition)] = false;
    scope.disjunctions.push_back(condition);
  }
}

// An equivalent of `condition` that says more directly what it means, given the other facts.
Expr Sharpen(Scope& scope, Expr condition) {
  if (const Expr tested = NonZeroOperand(condition)) {
    const Polynomial& p = PolynomialOf(tested);
    if (ProvesNonNegative(scope, p)) return MakeNonNegative(scope, p - 1);
    if (ProvesNonNegative(scope, -p)) return MakeNonNegative(scope, -p - 1);
  }
  if (condition.kind() != ExprKind::kNonNegative) return condition;
  // A multiple of 4 that is at least 1 is at least 4.
  Polynomial p = PolynomialOf(condition.operands()[0]);
  const Wide slack = std::max<Wide>(CongruenceOf(scope, p).remainder, 0);
  p = p - slack;
  if (ProvesNonNegative(scope, -p)) {
    const Expr equation = MakeIsZero(scope, p);
    if (equation.kind() != ExprKind::kNonNegative) return equation;
  }
  return slack == 0 ? condition : MakeNonNegative(scope, p);
}

void DeriveNonZeroFactors(const Polynomial& p, std::vector<Expr>& derived) {
  if (p.SoleAtom()) return;
  for (Expr atom : p.CommonFactor().atoms) derived.push_back(NotEqual(atom, 0));
}

// What is known of a rewrite's pattern must stay known of its replacement.
void DeriveFromEquation(Scope& scope, const Polynomial& p, std::vector<Expr>& derived) {
  const std::optional<Rewrite> rewrite = AsMultiple(p) ? std::nullopt : Orient(p);
  if (!rewrite) return;
  const Polynomial pattern(rewrite->pattern);
  const Polynomial& replacement = rewrite->replacement;
  Scope& plain = PlainScope(scope.context);
  const Interval range = IntervalOf(plain, pattern);
  if (!IsHuge(range.min)) derived.push_back(MakeNonNegative(plain, replacement - range.min));
  if (!IsHuge(range.max)) derived.push_back(MakeNonNegative(plain, range.max - replacement));
  if (const Wide divisor = CongruenceOf(plain, pattern).Divisor(); divisor > 1) {
    derived.push_back(
        Equal(Mod(ToExpr(scope.context, replacement), ToExpr(scope.context, divisor)), 0));
  }
  if (!IntervalOf(scope, replacement).Contains(0)) DeriveNonZeroFactors(pattern, derived);
}

// Consequences of `condition` that rules would not find by themselves.
std::vector<Expr> Derive(Scope& scope, Expr condition) {
  std::vector<Expr> derived;
  const Polynomial& p = PolynomialOf(condition.operands()[0]);
  if (const Expr tested = NonZeroOperand(condition)) {
    DeriveNonZeroFactors(PolynomialOf(tested), derived);
  } else if (ZeroOperand(condition)) {
    DeriveFromEquation(scope, p, derived);
  } else if (condition.kind() == ExprKind::kNonNegative && p.constant_term() < 0) {
    DeriveNonZeroFactors(p - p.constant_term(), derived);
  }
  return derived;
}

}  // namespace

Scope& FactSet::scope() const {
  if (!scope_) {
    scope_ = std::make_unique<Scope>(*context_);
    scope_->replacements = replacements_;
    scope_->has_facts = replacements_ || !conditions_.empty();
    CountSteps(*context_, kStepsPerRecord * std::ssize(conditions_));
    for (Expr condition : conditions_) Record(*scope_, condition);
  }
  return *scope_;
}

bool FactSet::Add(Expr condition) {
  std::vector<Expr> pending = {condition};
  int insertions = 0;
  for (size_t next = 0; next < pending.size(); ++next) {
    const Expr simplified = Simplify(scope(), pending[next]);
    for (Expr leaf : Leaves(ExprKind::kAnd, Sharpen(scope(), simplified))) {
      if (leaf.Is(0)) return false;
      if (!IsCondition(leaf)) continue;
      if (++insertions > kMaxInsertions) {
        conditions_.push_back(leaf);
        scope_.reset();
      } else if (leaf == simplified) {
        Insert(leaf, pending);
      } else {
        pending.push_back(leaf);
      }
    }
  }
  return true;
}

void FactSet::Insert(Expr condition, std::vector<Expr>& pending) {
  const std::vector<Expr> derived = Derive(scope(), condition);
  scope_.reset();
  const std::optional<Rewrite> rewrite =
      ZeroOperand(condition) ? Orient(PolynomialOf(condition.operands()[0])) : std::nullopt;
  if (const Expr symbol = rewrite ? ReplacedSymbol(*rewrite) : Expr()) {
    Replace(symbol, ToExpr(*context_, rewrite->replacement), pending);
  } else {
    conditions_.push_back(condition);
    Revisit(condition, pending);
  }
  pending.insert(pending.end(), derived.begin(), derived.end());
}

void FactSet::Replace(Expr symbol, Expr value, std::vector<Expr>& pending) {
  auto replacements = std::make_shared<absl::flat_hash_map<Expr, Expr>>();
  if (replacements_) *replacements = *replacements_;
  replacements->emplace(symbol, value);
  CountSteps(*context_, std::ssize(*replacements) / 2);
  replacements_ = std::move(replacements);
  for (Expr older : conditions_) {
    if (older.Uses(symbol)) pending.push_back(older);
  }
  std::erase_if(conditions_, [&](Expr older) { return older.Uses(symbol); });
}

// Takes out each older condition that the others now change, to be added again.
void FactSet::Revisit(Expr added, std::vector<Expr>& pending) {
  int close = kMaxCloseRevisits;
  int loose = kMaxLooseRevisits;
  for (size_t i = conditions_.size() - 1; i-- > 0;) {
    const Expr older = conditions_[i];
    if (older.node()->tree_size > kMaxRevisitedTreeSize || !ShareSymbols(older, added)) continue;
    const bool is_close = std::ranges::includes(older.symbols(), added.symbols(), Precedes) ||
                          std::ranges::includes(added.symbols(), older.symbols(), Precedes);
    if (!is_close && older.kind() == ExprKind::kNonNegative && !ZeroOperand(added)) continue;
    if (--(is_close ? close : loose) < 0) continue;
    conditions_.erase(conditions_.begin() + static_cast<ptrdiff_t>(i));
    const Expr current = Sharpen(scope(), Simplify(scope(), older));
    scope_.reset();
    if (current == older) {
      conditions_.insert(conditions_.begin() + static_cast<ptrdiff_t>(i), older);
    } else {
      pending.push_back(current);
    }
  }
}

}  // namespace pliant::shape
