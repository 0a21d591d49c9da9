#include "compiler/plan/constraints.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/plan/storage.h"
#include "compiler/transforms/scopes.h"

namespace pliant::plan {
namespace {

using shape::Dims;
using shape::Expr;
using shape::FactKind;

proto::Constraint& AddConstraint(FactKind kind, const std::string& text, const std::string& origin,
                                 llvm::ArrayRef<Expr> exprs, proto::Program& program) {
  proto::Constraint& constraint = *program.add_constraints();
  constraint.set_kind(transforms::NameOf(kind));
  constraint.set_text(text);
  constraint.set_origin(origin);
  absl::flat_hash_set<Expr> seen;
  for (Expr expr : exprs) {
    for (Expr symbol : expr.symbols()) {
      if (seen.insert(symbol).second) constraint.add_symbols(symbol.name());
    }
  }
  return constraint;
}

void AddSharedNames(ir::ModelOp model, proto::Program& program) {
  absl::flat_hash_map<Expr, std::vector<std::string>> places;
  for (auto [name, type] : llvm::zip(model.getInputNames().getAsValueRange<mlir::StringAttr>(),
                                     model.getInputTypes().getAsValueRange<mlir::TypeAttr>())) {
    for (auto [axis, dim] : llvm::enumerate(mlir::cast<ir::TensorType>(type).getDims())) {
      places[dim].push_back(absl::StrCat(name.str(), "[", axis, "]"));
    }
  }
  for (Expr symbol : InputSymbols(model)) {
    if (places[symbol].size() < 2) continue;
    AddConstraint(FactKind::kDimEquality,
                  absl::StrCat(symbol.ToString(), " = ", absl::StrJoin(places[symbol], " = ")),
                  "the inputs' dim names", symbol, program);
  }
}

void AddFacts(const transforms::Scope& scope, proto::Program& program) {
  absl::flat_hash_set<std::string> checkers;
  for (ir::CheckOp check : transforms::ChecksOfSegment(scope.first))
    checkers.insert(ir::OriginOf(check));
  for (const shape::Fact& fact : scope.own_facts) {
    proto::Constraint& constraint =
        AddConstraint(fact.kind, fact.condition.ToString(), fact.origin, fact.condition, program);
    constraint.set_scope(scope.name);
    constraint.set_checked(checkers.contains(fact.origin));
  }
}

Dims WithoutOnes(Dims dims) {
  std::erase_if(dims, [](Expr dim) { return dim.Is(1); });
  return dims;
}

// The lengths of the shortest starts of both lists that cover as many elements, or else of all.
std::pair<size_t, size_t> FirstGroup(absl::Span<const Expr> from, absl::Span<const Expr> to) {
  shape::ExprContext& context = from.front().context();
  for (size_t i = 1; i <= from.size(); ++i) {
    const Expr product = context.Product(from.first(i));
    for (size_t j = 1; j <= to.size(); ++j) {
      if (product == context.Product(to.first(j))) return {i, j};
    }
  }
  return {from.size(), to.size()};
}

// The runs of dims that `reshape` merges or splits and that are not all numbers, the longer first.
std::vector<std::pair<Dims, Dims>> CollapsesOf(ir::ReshapeOp reshape) {
  const Dims all_from = WithoutOnes(ir::DimsOf(reshape.getInput()));
  const Dims all_to = WithoutOnes(ir::DimsOf(reshape));
  std::vector<std::pair<Dims, Dims>> collapses;
  for (absl::Span<const Expr> from = all_from, to = all_to; !from.empty() && !to.empty();) {
    const auto [i, j] = FirstGroup(from, to);
    Dims longer(from.begin(), from.begin() + i);
    Dims shorter(to.begin(), to.begin() + j);
    if (i < j) std::swap(longer, shorter);
    if (longer.size() > 1 && !llvm::all_of(longer, [](Expr dim) { return dim.constant(); })) {
      collapses.emplace_back(std::move(longer), std::move(shorter));
    }
    from.remove_prefix(i);
    to.remove_prefix(j);
  }
  return collapses;
}

std::string ToString(const Dims& dims) {
  const auto append = [](std::string* text, Expr dim) { *text += dim.ToString(); };
  return absl::StrCat("[", absl::StrJoin(dims, ", ", append), "]");
}

}  // namespace

void DescribeConstraints(ir::ModelOp model, const ir::ShapeFacts& facts, proto::Program& program) {
  for (Expr symbol : InputSymbols(model)) {
    if (facts.global().Simplify(symbol) == symbol) program.add_free_symbols(symbol.name());
  }
  AddSharedNames(model, program);
  absl::flat_hash_map<const shape::ConstraintGraph*, std::string> scope_names;
  for (const transforms::Scope& scope : transforms::ListScopes(model, facts)) {
    AddFacts(scope, program);
    scope_names[&facts.At(scope.first)] = scope.name;
  }
  absl::flat_hash_set<std::string> seen;
  model.walk([&](ir::ReshapeOp reshape) {
    for (auto& [dims, collapsed] : CollapsesOf(reshape)) {
      const std::string text = absl::StrCat(ToString(dims), " = ", ToString(collapsed));
      if (!seen.insert(text).second) continue;
      dims.insert(dims.end(), collapsed.begin(), collapsed.end());
      AddConstraint(FactKind::kCollapseEquality, text, ir::OriginOf(reshape), dims, program)
          .set_scope(scope_names[&facts.At(reshape)]);
    }
  });
}

std::optional<shape::Range> AsRange(Expr condition) {
  const Expr symbol = condition.symbols().front();
  shape::ConstraintGraph holding(condition.context());
  if (!holding.Require(condition, "").ok()) return std::nullopt;
  const shape::Range range = holding.RangeOf(symbol);

  shape::ConstraintGraph bounded(condition.context());
  const bool exact = bounded.Require(shape::LessEqual(range.min, symbol), "").ok() &&
                     bounded.Require(shape::LessEqual(symbol, range.max), "").ok() &&
                     bounded.Proves(condition);
  return exact ? std::optional(range) : std::nullopt;
}

}  // namespace pliant::plan
