#include "compiler/onnx/file/dependencies.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/onnx/file/tensor_data.h"

namespace pliant::onnx {
namespace {

using google::protobuf::RepeatedPtrField;
using onnx_schema::GraphProto;
using onnx_schema::NodeProto;
using Names = std::vector<absl::string_view>;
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

Names NamesUsedBy(const NodeProto& node) {
  Names used(node.input().begin(), node.input().end());
  for (const onnx_schema::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx_schema::GraphProto& graph = attribute.g();
    absl::flat_hash_set<absl::string_view> own;
    Names inner;
    for (const auto& input : graph.input()) own.insert(input.name());
    for (const auto& initializer : graph.initializer()) own.insert(initializer.name());
    for (const auto& output : graph.output()) inner.push_back(output.name());
    for (const NodeProto& child : graph.node()) {
      own.insert(child.output().begin(), child.output().end());
      for (absl::string_view name : NamesUsedBy(child)) inner.push_back(name);
    }
    for (absl::string_view name : inner) {
      if (!own.contains(name)) used.push_back(name);
    }
  }
  return used;
}

std::vector<const NodeProto*> InDependencyOrder(const RepeatedPtrField<NodeProto>& nodes) {
  absl::flat_hash_map<absl::string_view, const NodeProto*> producers;
  for (const NodeProto& node : nodes) {
    for (const std::string& name : node.output()) {
      if (!name.empty()) producers.try_emplace(name, &node);
    }
  }
  std::vector<const NodeProto*> order;
  absl::flat_hash_set<const NodeProto*> visited;
  std::vector<std::pair<const NodeProto*, Names>> waiting;
  const auto visit = [&](const NodeProto* node) {
    if (visited.insert(node).second) waiting.emplace_back(node, NamesUsedBy(*node));
  };
  for (const NodeProto& node : nodes) {
    for (visit(&node); !waiting.empty();) {
      Names& needed = waiting.back().second;
      if (needed.empty()) {
        order.push_back(waiting.back().first);
        waiting.pop_back();
        continue;
      }
      const auto producer = producers.find(needed.back());
      needed.pop_back();
      if (producer != producers.end()) visit(producer->second);
    }
  }
  return order;
}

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
