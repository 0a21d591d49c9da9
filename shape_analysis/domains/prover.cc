#include "shape_analysis/domains/prover.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/algebra/remainders.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// Work is counted in terms looked at.
constexpr int64_t kMaxWork = 1500;
// Every level of a deep nest asks its own questions, and long proofs about them are rare.
constexpr int64_t kMaxWorkWhenDeep = 40;
constexpr int kDeep = 24;
constexpr int kMaxChainedInequalities = 3;

// Indices that nothing else depends on, and remainders, come first: their bounds are tight.
std::vector<Expr> EliminationOrder(const Polynomial& p) {
  const std::vector<Expr> atoms = p.Atoms();
  std::vector<Expr> first;
  std::vector<Expr> last;
  for (Expr atom : atoms) {
    const auto depends = [&](Expr other) {
      return other != atom && (IsIndex(other) ? other.extent() : other).Uses(atom);
    };
    const bool tight =
        IsIndex(atom) ? std::ranges::none_of(atoms, depends) : atom.kind() == ExprKind::kMod;
    (tight ? first : last).push_back(atom);
  }
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

// Replaces one atom at a time, outermost first, by a bound that can only lower the polynomial,
// until intervals decide.
class Prover {
 public:
  Prover(Scope& scope, int64_t work) : scope_(scope), work_(work) {}

  void AssumePositive(const Polynomial& p) {
    const auto is_known = [&](const Polynomial& known) { return (p - known).constant() == 1; };
    if (p.size() > 1 && std::ranges::none_of(hypotheses_, is_known)) hypotheses_.push_back(p - 1);
    for (Expr atom : p.CommonFactor().atoms) non_zero_.push_back(atom);
  }

  bool Prove(const Polynomial& p) {
    const Interval bounds = Bounds(p);
    if (bounds.min >= 0) return true;
    if (bounds.max < 0 || !p.valid() || work_ < 0) return false;
    return Nested([&] { return Search(ReduceInequality(ExposeRemainders(scope_, p))); });
  }

 private:
  // What `attempt` assumes is forgotten after it.
  bool Nested(absl::FunctionRef<bool()> attempt) {
    const size_t hypotheses = hypotheses_.size();
    const size_t non_zero = non_zero_.size();
    const bool proved = attempt();
    hypotheses_.resize(hypotheses);
    non_zero_.resize(non_zero);
    return proved;
  }

  Interval AtomBounds(Expr atom) {
    Interval bounds = IntervalOf(scope_, atom);
    if (bounds.min == 0 && bounds.max > 0 &&
        std::ranges::find(non_zero_, atom) != non_zero_.end()) {
      bounds.min = 1;
    }
    return bounds;
  }

  Interval Bounds(const Polynomial& p) {
    work_ -= static_cast<int64_t>(p.size()) + 1;
    CountSteps(scope_.context, static_cast<int64_t>(p.size()) + 1);
    return SumOfTerms(p, [&](Expr atom) { return AtomBounds(atom); });
  }

  const Polynomial& Extent(Expr index) { return PolynomialOf(Simplify(scope_, index.extent())); }

  // An index has a positive extent, and a divisor is not 0.
  void AssumeDefined(Expr atom) {
    Expr positive;
    if (IsIndex(atom)) {
      positive = Simplify(scope_, atom.extent());
    } else if (atom.kind() == ExprKind::kFloorDiv || atom.kind() == ExprKind::kMod) {
      if (IntervalOf(scope_, atom.operands()[1]).min == 0) positive = atom.operands()[1];
    }
    if (!positive || std::ranges::find(non_zero_, positive) != non_zero_.end()) return;
    non_zero_.push_back(positive);
    AssumePositive(PolynomialOf(positive));
  }

  bool Search(const Polynomial& p) {
    const std::vector<Expr> atoms = EliminationOrder(p);
    for (Expr atom : atoms) AssumeDefined(atom);
    if (Bounds(p).min >= 0 || UseInequalities(p, /*search=*/false)) return true;
    for (Expr atom : p.CommonFactor().atoms) {
      if (p.size() > 1 && AtomBounds(atom).min >= 0) {
        return Prove(Divide(p, Polynomial::Atom(atom)).quotient) ||
               UseInequalities(p, /*search=*/true);
      }
    }
    for (Expr atom : atoms) {
      if (work_ < 0) return false;
      const std::optional<bool> proved = Eliminate(p, atom);
      if (proved == true) return true;
      // A symbol reaches its bounds, so another order would end the same way.
      if (proved && atom.kind() == ExprKind::kSymbol) break;
    }
    return UseInequalities(p, /*search=*/true);
  }

  // 1 if `p` is at least 0, -1 if it is at most 0, and 0 if neither is proved.
  int Sign(const Polynomial& p) {
    const Interval bounds = Bounds(p);
    if (bounds.min >= 0) return 1;
    if (bounds.max <= 0) return -1;
    if (p.size() < 2) return 0;
    if (Prove(p)) return 1;
    return Prove(-p) ? -1 : 0;
  }

  // Absent if there is no bound to try.
  std::optional<bool> Eliminate(const Polynomial& p, Expr atom) {
    const Division parts = Divide(p, Polynomial::Atom(atom));
    const Interval bounds = AtomBounds(atom);
    if (atom.kind() == ExprKind::kSymbol && !IsIndex(atom) && IsHuge(bounds.max) &&
        parts.quotient.constant()) {
      if (bounds.min <= 0 || *parts.quotient.constant() < 0) return std::nullopt;
    }
    const int sign = Sign(parts.quotient);
    const auto with = [&](const Polynomial& value) {
      return Prove(parts.quotient * value + parts.remainder);
    };
    if (IsIndex(atom) && sign < 0) {
      const bool has_own_range = scope_.atom_ranges.contains(atom);
      return with(Extent(atom) - 1) || (has_own_range && with(bounds.max));
    }
    if (atom.kind() != ExprKind::kSymbol && UseOperands(atom, parts, sign, with)) return true;
    const Wide bound = sign > 0 ? bounds.min : bounds.max;
    if (sign == 0 || IsHuge(bound)) return std::nullopt;
    return with(bound);
  }

  // `with` proves the claim for a value in the place of `atom`, whose factor has the given sign.
  bool UseOperands(Expr atom, const Division& parts, int sign,
                   absl::FunctionRef<bool(const Polynomial&)> with) {
    const auto operand = [&](int i) -> const Polynomial& {
      return PolynomialOf(atom.operands()[i]);
    };
    switch (atom.kind()) {
      case ExprKind::kFloorDiv:
        return sign != 0 && Sign(operand(1)) > 0 &&
               UseQuotient(parts, sign, operand(0), operand(1));
      case ExprKind::kMod:
        if (sign == 0 || Sign(operand(1)) <= 0) return false;
        if (sign > 0) return !operand(1).constant() && with(0);
        return with(operand(1) - 1) || (Bounds(operand(0)).min >= 0 && with(operand(0)));
      case ExprKind::kMin:
      case ExprKind::kMax: {
        const int side = atom.kind() == ExprKind::kMin ? 1 : -1;
        if (sign == -side && (with(operand(0)) || with(operand(1)))) return true;
        const Polynomial first_wins = (operand(1) - operand(0)) * side;
        return Case(first_wins, operand(0), with) && Case(-first_wins - 1, operand(1), with);
      }
      case ExprKind::kBroadcast:
        return with(operand(0)) && with(operand(1));
      case ExprKind::kSelect: {
        const Expr condition = atom.operands()[0];
        if (condition.kind() != ExprKind::kNonNegative) return with(operand(1)) && with(operand(2));
        const Polynomial& test = PolynomialOf(condition.operands()[0]);
        return Case(test, operand(1), with) && Case(-test - 1, operand(2), with);
      }
      default:
        return false;
    }
  }

  bool Case(const Polynomial& hypothesis, const Polynomial& value,
            absl::FunctionRef<bool(const Polynomial&)> with) {
    return Nested([&] {
      hypotheses_.push_back(hypothesis);
      return with(value);
    });
  }

  // Proves factor*q + rest >= 0 for q = a // b and positive b, from a - b < b*q <= a.
  bool UseQuotient(const Division& parts, int sign, const Polynomial& a, const Polynomial& b) {
    return Nested([&] {
      AssumePositive(b);
      const Polynomial& factor = parts.quotient;
      const Polynomial bound = sign > 0 ? a - b + 1 : a;
      if (const std::optional<Polynomial> count = DivideExactly(factor, b)) {
        if (Prove(*count * bound + parts.remainder)) return true;
      }
      // With factor*(q + shift) + rest, comparing q to -shift loses nothing.
      const Division shift = ExtractMultiples(parts.remainder, factor);
      if (Bounds(shift.remainder).min >= 0) {
        const Polynomial scaled = a + shift.quotient * b;
        if (Prove(sign > 0 ? scaled : b - 1 - scaled)) return true;
        if (shift.remainder.IsZero()) return false;
      }
      return Prove(factor * bound + parts.remainder * b + b - 1);
    });
  }

  bool UseInequalities(const Polynomial& p, bool search) {
    if (search && chained_ == kMaxChainedInequalities) return false;
    ++chained_;
    bool proved = false;
    for (size_t i = hypotheses_.size(); i-- > 0 && !proved && work_ >= 0;) {
      proved = UseInequality(p, Polynomial(hypotheses_[i]), search);
    }
    for (size_t i = scope_.inequalities.size(); i-- > 0 && !proved && work_ >= 0;) {
      proved = UseInequality(p, scope_.inequalities[i], search);
    }
    --chained_;
    work_ -= static_cast<int64_t>(scope_.inequalities.size() / 4);
    return proved;
  }

  // Cancels a term of `p` by taking away a non-negative multiple of `fact`.
  bool UseInequality(const Polynomial& p, const Polynomial& fact, bool search) {
    CountSteps(scope_.context, static_cast<int64_t>(fact.size()));
    for (const Term& known : fact.terms()) {
      if (known.atoms.empty()) continue;
      for (const Term& term : p.terms()) {
        if ((term.coefficient < 0) != (known.coefficient < 0)) continue;
        std::optional<Term> count = DivideTerm(term, {1, known.atoms});
        if (!count) continue;
        const Wide common = Gcd(term.coefficient, known.coefficient);
        count->coefficient = Abs(term.coefficient) / common;
        const Polynomial multiplier(*count);
        if (Bounds(multiplier).min < 0) continue;
        const Wide scale = Abs(known.coefficient) / common;
        const Polynomial rest = p * scale + (scale - 1) - multiplier * fact;
        if (search ? Prove(rest) : Bounds(rest).min >= 0) return true;
        if (work_ < 0) return false;
      }
    }
    return false;
  }

  Scope& scope_;
  std::vector<Polynomial> hypotheses_;  // Each is at least 0.
  std::vector<Expr> non_zero_;
  int64_t work_;
  int chained_ = 0;
};

}  // namespace

bool ProvesNonNegative(Scope& scope, const Polynomial& p, const Polynomial& positive) {
  if (const std::optional<Wide> value = p.constant()) return *value >= 0;
  int depth = 0;
  for (const Term& term : p.terms()) {
    for (Expr atom : term.atoms) depth = std::max(depth, atom.node()->depth);
  }
  Prover prover(scope, depth < kDeep ? kMaxWork : kMaxWorkWhenDeep);
  prover.AssumePositive(positive);
  return prover.Prove(p);
}

bool ProvesNonZero(Scope& scope, const Polynomial& p) {
  if (const std::optional<Wide> value = p.constant()) return *value != 0;
  return CongruenceOf(scope, p).remainder != 0 || ProvesNonNegative(scope, p - 1) ||
         ProvesNonNegative(scope, -p - 1);
}

}  // namespace pliant::shape
