#include "compiler/onnx/file/unread_parts.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/onnx/file/node_order.h"
#include "compiler/onnx/file/tensor_data.h"

namespace pliant::onnx {
namespace {

using google::protobuf::RepeatedPtrField;
using onnx_schema::GraphProto;
using onnx_schema::NodeProto;
using NameSet = absl::flat_hash_set<std::string>;

// Keeps the order, and moves no element in memory.
template <typename T, typename Predicate>
void KeepIf(RepeatedPtrField<T>& items, Predicate keeps) {
  int kept = 0;
  for (int i = 0; i < items.size(); ++i) {
    if (keeps(items[i])) items.SwapElements(kept++, i);
  }
  items.DeleteSubrange(kept, items.size() - kept);
}

NameSet DropUnread(GraphProto& graph);

// Returns the names that `waiting` depends on, and those too.
NameSet DropUnreadNodes(RepeatedPtrField<NodeProto>& nodes, std::vector<std::string> waiting) {
  absl::flat_hash_map<absl::string_view, std::vector<NodeProto*>> producers;
  for (NodeProto& node : nodes) {
    for (const std::string& name : node.output()) producers[name].push_back(&node);
  }
  NameSet read;
  absl::flat_hash_set<const NodeProto*> needed;
  while (!waiting.empty()) {
    const std::string name = std::move(waiting.back());
    waiting.pop_back();
    const auto found = producers.find(name);
    if (name.empty() || !read.insert(name).second || found == producers.end()) continue;
    for (NodeProto* node : found->second) {
      if (!needed.insert(node).second) continue;
      for (onnx_schema::AttributeProto& attribute : *node->mutable_attribute()) {
        if (attribute.has_g()) DropUnread(*attribute.mutable_g());
      }
      for (const absl::string_view used : NamesUsedBy(*node)) waiting.emplace_back(used);
    }
  }
  KeepIf(nodes, [&](const NodeProto& node) { return needed.contains(&node); });
  return read;
}

bool IsTensorOfNumbers(const onnx_schema::ValueInfoProto& input) {
  return ElementSize(input.type().tensor_type().elem_type()).ok();
}

NameSet DropUnread(GraphProto& graph) {
  std::vector<std::string> outputs;
  for (const auto& output : graph.output()) outputs.push_back(output.name());
  NameSet read = DropUnreadNodes(*graph.mutable_node(), std::move(outputs));
  for (const auto& input : graph.input()) {
    if (IsTensorOfNumbers(input)) read.insert(input.name());
  }
  KeepIf(*graph.mutable_initializer(),
         [&](const auto& dense) { return read.contains(dense.name()); });
  KeepIf(*graph.mutable_sparse_initializer(),
         [&](const auto& sparse) { return read.contains(sparse.values().name()); });
  return read;
}

}  // namespace

void DropUnreadParts(onnx_schema::ModelProto& model) {
  if (!model.has_graph()) return;
  const NameSet read = DropUnread(*model.mutable_graph());
  KeepIf(*model.mutable_graph()->mutable_input(),
         [&](const auto& input) { return read.contains(input.name()); });
  for (onnx_schema::FunctionProto& function : *model.mutable_functions()) {
    DropUnreadNodes(*function.mutable_node(), {function.output().begin(), function.output().end()});
  }
}

}  // namespace pliant::onnx
