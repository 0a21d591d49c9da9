#include "compiler/onnx/graph_importer.h"

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/onnx/op_table.h"
#include "compiler/onnx/tensor_data.h"

namespace pliant::onnx {
namespace {

using onnx_schema::GraphProto;
using onnx_schema::NodeProto;

constexpr int64_t kMaxImportsPerNode = 1000;

absl::Status UndefinedName(const GraphProto& graph, const NodeProto& user,
                           const std::string& name) {
  const std::string start = absl::StrCat(NodeOrigin(user), " uses '", name, "'");
  for (const NodeProto& node : graph.node()) {
    if (!llvm::is_contained(node.output(), name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(start, " before ", NodeOrigin(node),
                     " computes it; the nodes are out of order or form a cycle"));
  }
  return absl::InvalidArgumentError(start +
                                    ", which no input, initializer or earlier node defines");
}

}  // namespace

GraphImporter::GraphImporter(Builder& builder, WeightLoader& weights, const ModelSummary& summary)
    : builder_(builder),
      weights_(weights),
      opset_(summary.opset),
      nodes_left_(kMaxImportsPerNode * summary.node_count) {}

absl::StatusOr<Tensors> GraphImporter::Import(const GraphProto& graph, Names inputs) {
  names_.push_back(std::move(inputs));
  const absl::Cleanup leave = [this, origin = builder_.origin()] {
    names_.pop_back();
    builder_.set_origin(origin);
  };
  PLIANT_RETURN_IF_ERROR(ImportInitializers(graph));
  for (const NodeProto& node : graph.node()) {
    const absl::Status status = ImportNode(graph, node);
    if (builder_.contradiction()) return builder_.contradiction()->status;
    PLIANT_RETURN_IF_ERROR(status);
  }
  Tensors outputs;
  for (const onnx_schema::ValueInfoProto& output : graph.output()) {
    const Tensor tensor = Find(output.name());
    if (!tensor) {
      return absl::InvalidArgumentError(absl::StrCat("nothing defines the output '", output.name(),
                                                     "' of graph '", graph.name(), "'"));
    }
    builder_.set_origin(absl::StrCat("output '", output.name(), "'"));
    outputs.push_back(Refresh(tensor));
  }
  return outputs;
}

absl::Status GraphImporter::ImportInitializers(const GraphProto& graph) {
  if (!graph.sparse_initializer().empty()) {
    return absl::UnimplementedError(
        absl::StrCat("initializer '", graph.sparse_initializer(0).values().name(),
                     "' is sparse, which Pliant does not support; store it as a dense tensor"));
  }
  absl::flat_hash_set<absl::string_view> seen;
  for (const onnx_schema::TensorProto& initializer : graph.initializer()) {
    builder_.set_origin(absl::StrCat("initializer '", initializer.name(), "'"));
    if (!seen.insert(initializer.name()).second) {
      return absl::InvalidArgumentError(builder_.origin() + " is defined twice");
    }
    if (names_.back().contains(initializer.name())) continue;
    PLIANT_ASSIGN_OR_RETURN(const Weight weight, weights_.Load(initializer, builder_.origin()));
    names_.back()[initializer.name()] = builder_.Emit<ir::ConstantOp>(weight.type, weight.data);
  }
  return absl::OkStatus();
}

absl::Status GraphImporter::ImportNode(const GraphProto& graph, const NodeProto& proto) {
  builder_.set_origin(NodeOrigin(proto));
  Tensors inputs;
  for (const std::string& name : proto.input()) {
    const Tensor input = name.empty() ? Tensor() : Find(name);
    if (!input && !name.empty()) return UndefinedName(graph, proto, name);
    inputs.push_back(input ? Refresh(input) : input);
  }
  const Node node(*this, proto, std::move(inputs));
  if (--nodes_left_ < 0) return node.Error("is in control flow that is nested too deeply");
  const OpRule& rule = *FindRule(proto.op_type(), opset_);
  PLIANT_RETURN_IF_ERROR(Validate(rule, proto, node));
  PLIANT_ASSIGN_OR_RETURN(const Outputs outputs, rule.import(node));
  if (proto.output_size() > std::ssize(outputs.tensors)) {
    return node.Error("has ", proto.output_size(), " outputs, but gives ", outputs.tensors.size());
  }
  for (auto [name, output] : llvm::zip(proto.output(), outputs.tensors)) {
    if (name.empty()) continue;
    if (output.rank() > kMaxRank) {
      return node.Error("gives rank ", output.rank(), ", but Pliant allows at most ", kMaxRank);
    }
    if (!names_.back().try_emplace(name, output).second) {
      return node.Error("defines '", name, "', which is defined already");
    }
  }
  return absl::OkStatus();
}

Tensor GraphImporter::Find(const std::string& name) const {
  for (const Names& names : llvm::reverse(names_)) {
    if (const auto found = names.find(name); found != names.end()) return found->second;
  }
  return {};
}

}  // namespace pliant::onnx
