#include "shape_analysis/algebra/equations.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "shape_analysis/algebra/expr_node.h"

namespace pliant::shape {
namespace {

bool IsValue(Expr symbol) { return symbol.symbol_kind() == SymbolKind::kValue; }

// Values, and dims from Fresh, may be known only partway through a run.
bool MayBeBoundLate(Expr symbol) { return IsValue(symbol) || symbol.node()->fresh; }

// How good it is to replace the symbol of `term` by the rest of `p`; absent if it must not be.
// A value is replaced before a dim, then a symbol that is alone on its side, then the newer symbol.
std::optional<std::tuple<bool, bool, int64_t>> Merit(const Polynomial& p, const Term& term) {
  if (Abs(term.coefficient) != 1 || term.atoms.size() != 1) return std::nullopt;
  const Expr symbol = term.atoms[0];
  if (symbol.kind() != ExprKind::kSymbol) return std::nullopt;
  bool alone_on_its_side = true;
  bool is_newest = true;
  bool is_product = false;
  for (const Term& other : p.terms()) {
    if (&other == &term || other.atoms.empty()) continue;
    if ((other.coefficient < 0) == (term.coefficient < 0)) alone_on_its_side = false;
    is_product = is_product || other.atoms.size() > 1;
    for (Expr atom : other.atoms) {
      for (Expr used : atom.symbols()) {
        if (used == symbol) return std::nullopt;
        const bool is_newer = used.node()->age > symbol.node()->age;
        is_newest = is_newest && !is_newer;
        if (IsValue(symbol) && !IsValue(used)) continue;
        if (is_newer && MayBeBoundLate(used)) return std::nullopt;
      }
    }
  }
  if (is_product && !is_newest && !alone_on_its_side) return std::nullopt;
  return std::tuple(IsValue(symbol), alone_on_its_side, symbol.node()->age);
}

// A monomial order in which an atom outweighs any product of its parts.
std::vector<int64_t> Weight(const Monomial& atoms) {
  std::vector<int64_t> compound;
  std::vector<int64_t> symbols;
  for (Expr atom : atoms) {
    (atom.kind() == ExprKind::kSymbol ? symbols : compound).push_back(atom.node()->age);
  }
  std::ranges::sort(compound, std::greater());
  std::ranges::sort(symbols, std::greater());
  compound.push_back(0);
  compound.push_back(static_cast<int64_t>(symbols.size()));
  compound.insert(compound.end(), symbols.begin(), symbols.end());
  return compound;
}

}  // namespace

std::optional<Rewrite> Orient(const Polynomial& p) {
  for (Expr atom : p.Atoms()) {
    if (atom.node()->has_index) return std::nullopt;
  }
  const Term* chosen = &*std::ranges::max_element(p.terms(), {}, [&](const Term& term) {
    return std::pair(Merit(p, term), Weight(term.atoms));
  });
  const Wide sign = chosen->coefficient < 0 ? -1 : 1;
  return Rewrite{{chosen->coefficient * sign, chosen->atoms}, (Polynomial(*chosen) - p) * sign};
}

Expr ReplacedSymbol(const Rewrite& rewrite) {
  const Term& pattern = rewrite.pattern;
  const bool is_symbol = pattern.coefficient == 1 && pattern.atoms.size() == 1 &&
                         pattern.atoms[0].kind() == ExprKind::kSymbol;
  return is_symbol ? pattern.atoms[0] : Expr();
}

}  // namespace pliant::shape
