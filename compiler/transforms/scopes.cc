#include "compiler/transforms/scopes.h"

#include "compiler/transforms/passes.h"

namespace pliant::transforms {
namespace {

std::string NameOfRegion(mlir::Region& region) {
  mlir::Operation* op = region.getParentOp();
  if (!mlir::isa<ir::IfOp>(op)) return "body of " + ir::OriginOf(op);
  return (region.getRegionNumber() == 0 ? "then branch of " : "else branch of ") + ir::OriginOf(op);
}

// `inherited` counts the facts of the scope around `block`.
void AddScopes(mlir::Block& block, const std::string& name, size_t inherited,
               const ir::ShapeFacts& facts, std::vector<Scope>& scopes) {
  const auto start = [&](mlir::Operation* first, const std::string& title) {
    const shape::ConstraintGraph& graph = facts.At(first);
    scopes.push_back({title, first, graph.facts().subspan(inherited)});
    inherited = graph.facts().size();
  };
  start(&block.front(), name);
  for (mlir::Operation& op : block) {
    if (!ir::EndsSegment(&op)) continue;
    for (mlir::Region& region : op.getRegions()) {
      AddScopes(region.front(), NameOfRegion(region), inherited, facts, scopes);
    }
    start(op.getNextNode(), (name.empty() ? "after " : name + ", after ") + ir::OriginOf(&op));
  }
}

}  // namespace

std::vector<Scope> ListScopes(ir::ModelOp model, const ir::ShapeFacts& facts) {
  std::vector<Scope> scopes;
  AddScopes(*model.getBody(), "", 0, facts, scopes);
  return scopes;
}

std::vector<ir::CheckOp> ChecksOfSegment(mlir::Operation* first) {
  std::vector<ir::CheckOp> checks;
  for (mlir::Operation* op = first; op != nullptr && !ir::EndsSegment(op); op = op->getNextNode()) {
    if (auto check = mlir::dyn_cast<ir::CheckOp>(op)) checks.push_back(check);
  }
  return checks;
}

const char* NameOf(shape::FactKind kind) {
  constexpr const char* kNames[] = {"dim equality", "collapse equality", "range",
                                    "divisibility", "broadcast",         "other"};
  static_assert(std::size(kNames) == static_cast<size_t>(shape::FactKind::kOther) + 1);
  return kNames[static_cast<size_t>(kind)];
}

void PrintShapeFacts(ir::ModelOp model) {
  const ir::ShapeFacts facts(model);
  for (const Scope& scope : ListScopes(model, facts)) {
    llvm::outs() << "// scope: " << (scope.name.empty() ? "whole model" : scope.name) << '\n';
    for (const shape::Fact& fact : scope.own_facts) {
      llvm::outs() << "//   " << NameOf(fact.kind) << ": " << fact.condition.ToString() << ", from "
                   << fact.origin << '\n';
    }
  }
  llvm::outs().flush();
}

}  // namespace pliant::transforms
