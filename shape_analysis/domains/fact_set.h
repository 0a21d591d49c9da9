// Digests conditions into the forms that rules can use. Private to this library.
#ifndef PLIANT_SHAPE_ANALYSIS_DOMAINS_FACT_SET_H_
#define PLIANT_SHAPE_ANALYSIS_DOMAINS_FACT_SET_H_

#include <memory>
#include <vector>

#include "shape_analysis/domains/scope.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {

// A conjunction of conditions, each kept simplified by the others. All that it holds follows from
// what was added, and a copy is independent.
class FactSet {
 public:
  explicit FactSet(ExprContext& context) : context_(&context) {}
  FactSet(const FactSet& other)
      : context_(other.context_),
        replacements_(other.replacements_),
        conditions_(other.conditions_) {}
  FactSet(FactSet&& other) = default;
  FactSet& operator=(const FactSet& other) { return *this = FactSet(other); }
  FactSet& operator=(FactSet&& other) = default;
  ~FactSet() = default;

  // False on a contradiction, after which the set must not be used.
  [[nodiscard]] bool Add(Expr condition);

  // Valid until the next Add.
  Scope& scope() const;

 private:
  void Insert(Expr condition, std::vector<Expr>& pending);
  void Replace(Expr symbol, Expr value, std::vector<Expr>& pending);
  void Revisit(Expr added, std::vector<Expr>& pending);

  ExprContext* context_;
  std::shared_ptr<const absl::flat_hash_map<Expr, Expr>> replacements_;
  std::vector<Expr> conditions_;  // None uses a replaced symbol.
  mutable std::unique_ptr<Scope> scope_;
};

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_DOMAINS_FACT_SET_H_
