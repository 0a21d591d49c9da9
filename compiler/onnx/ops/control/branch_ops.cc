// If.
#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

absl::StatusOr<Values> ImportBranch(const Node& node, bool taken) {
  const char* name = taken ? "then_branch" : "else_branch";
  const onnx_schema::GraphProto& graph = node.Attribute(name)->g();
  if (!graph.input().empty() || graph.output_size() != node.output_count()) {
    return node.Error("needs a ", name, " without inputs and with ", node.output_count(),
                      " outputs");
  }
  return node.importer().Import(graph, {});
}

Result ImportIf(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Expr condition, node.ScalarValue(0));
  return EmitBranches(node, condition, [&](bool taken) { return ImportBranch(node, taken); });
}

}  // namespace

constexpr Rules kBranchRules = {
    {"If", 1, "B", "else_branch:g! then_branch:g!", ImportIf, kAnyNumber},
};

}  // namespace pliant::onnx
