#include "compiler/onnx/file/node_order.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace pliant::onnx {
namespace {

using onnx_schema::NodeProto;
using Names = std::vector<absl::string_view>;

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

std::vector<const NodeProto*> InDependencyOrder(
    const google::protobuf::RepeatedPtrField<NodeProto>& nodes) {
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

}  // namespace pliant::onnx
