#include "compiler/onnx/graph_importer.h"

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/op_table.h"
#include "compiler/onnx/tensor_data.h"

namespace pliant::onnx {
namespace {

using onnx_schema::GraphProto;
using onnx_schema::NodeProto;

// What a node, an initializer or a name costs, in the steps of shape_analysis/cost.h. Subgraphs are
// imported on trial, and nested trials multiply.
constexpr int64_t kStepsPerEntry = 20;

absl::Status UndefinedName(const google::protobuf::RepeatedPtrField<NodeProto>& nodes,
                           const NodeProto& user, const std::string& name) {
  const std::string start = absl::StrCat(NodeOrigin(user), " uses '", name, "'");
  for (const NodeProto& node : nodes) {
    if (!llvm::is_contained(node.output(), name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(start, " before ", NodeOrigin(node), " computes it; the nodes form a cycle"));
  }
  return absl::InvalidArgumentError(start + ", which no input, initializer or node defines");
}

Result ImportOp(const NodeProto& proto, const Node& node) {
  const OpRule& rule = *FindRule(RuleName(proto), node.opset());
  PLIANT_RETURN_IF_ERROR(Validate(rule, proto, node));
  return rule.import(node);
}

}  // namespace

GraphImporter::GraphImporter(Builder& builder, WeightLoader& weights, const ModelSummary& summary)
    : builder_(builder),
      weights_(weights),
      functions_(summary.functions),
      frame_{.opset = summary.opset} {
  builder_.AllowSteps(kImportSteps + kImportStepsPerNode * summary.node_count);
}

absl::StatusOr<Tensors> GraphImporter::Import(const GraphProto& graph, Names inputs) {
  frame_.names.push_back(std::move(inputs));
  const absl::Cleanup leave = [this, origin = builder_.origin()] {
    frame_.names.pop_back();
    builder_.set_origin(origin);
  };
  builder_.Spend(kStepsPerEntry *
                 (graph.initializer_size() + graph.input_size() + graph.output_size()));
  if (builder_.contradiction()) return builder_.contradiction()->status;
  PLIANT_RETURN_IF_ERROR(ImportInitializers(graph));
  PLIANT_RETURN_IF_ERROR(ImportNodes(graph.node()));
  Tensors outputs;
  for (const onnx_schema::ValueInfoProto& output : graph.output()) {
    const Tensor tensor = Find(output.name()).value_or(Tensor());
    if (!tensor) {
      return absl::InvalidArgumentError(absl::StrCat("nothing defines the output '", output.name(),
                                                     "' of graph '", graph.name(), "'"));
    }
    builder_.set_origin(absl::StrCat("output '", output.name(), "'"));
    outputs.push_back(Refresh(tensor));
  }
  return outputs;
}

absl::Status GraphImporter::ImportNodes(const Nodes& nodes) {
  for (const NodeProto* node : InDependencyOrder(nodes)) {
    const absl::Status status = ImportNode(nodes, *node);
    if (builder_.contradiction()) return builder_.contradiction()->status;
    PLIANT_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

Result GraphImporter::ImportCall(const onnx_schema::FunctionProto& function, const Node& call) {
  if (std::ssize(call.inputs()) > function.input_size()) {
    return call.Error("has ", call.inputs().size(), " inputs, but takes at most ",
                      function.input_size());
  }
  Frame other = {.opset = DefaultOpset(function.opset_import(), opset()),
                 .place = frame_.place.empty() ? " in " + call.origin() : frame_.place,
                 .names = {Names()}};
  PLIANT_ASSIGN_OR_RETURN(other.attributes, BindAttributes(function, call));
  for (auto [i, name] : llvm::enumerate(function.input())) {
    if (!other.names.back().try_emplace(name, call.input(i)).second) {
      return call.Error("calls a function that has the input '", name, "' twice");
    }
  }
  std::swap(frame_, other);
  const absl::Cleanup leave = [&] { std::swap(frame_, other); };
  PLIANT_RETURN_IF_ERROR(ImportNodes(function.node()));
  Tensors outputs;
  for (const std::string& name : function.output()) {
    outputs.push_back(Find(name).value_or(Tensor()));
    if (!outputs.back())
      return call.Error("calls a function that does not define its output '", name, "'");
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
    if (frame_.names.back().contains(initializer.name())) continue;
    PLIANT_ASSIGN_OR_RETURN(const Weight weight, weights_.Load(initializer, builder_.origin()));
    frame_.names.back()[initializer.name()] = weight.Emit(builder_);
  }
  return absl::OkStatus();
}

absl::Status GraphImporter::ImportNode(const Nodes& nodes, const NodeProto& proto) {
  builder_.set_origin(NodeOrigin(proto) + frame_.place);
  builder_.Spend(kStepsPerEntry * (1 + proto.input_size() + proto.output_size()));
  Tensors inputs;
  for (const std::string& name : proto.input()) {
    const std::optional<Tensor> input = name.empty() ? Tensor() : Find(name);
    if (!input) return UndefinedName(nodes, proto, name);
    inputs.push_back(*input ? Refresh(*input) : *input);
  }
  const Node node(*this, proto, std::move(inputs), ResolveAttributes(proto, frame_.attributes));
  const onnx_schema::FunctionProto* function = functions_.CalledBy(proto, opset());
  PLIANT_ASSIGN_OR_RETURN(const Outputs outputs, function != nullptr ? ImportCall(*function, node)
                                                                     : ImportOp(proto, node));
  if (proto.output_size() > std::ssize(outputs.tensors)) {
    return node.Error("has ", proto.output_size(), " outputs, but gives ", outputs.tensors.size());
  }
  for (auto [name, output] : llvm::zip(proto.output(), outputs.tensors)) {
    if (name.empty()) continue;
    if (output.rank() > kMaxRank) {
      return node.Error("gives rank ", output.rank(), ", but Pliant allows at most ", kMaxRank);
    }
    if (!frame_.names.back().try_emplace(name, output).second) {
      return node.Error("defines '", name, "', which is defined already");
    }
  }
  return absl::OkStatus();
}

std::optional<Tensor> GraphImporter::Find(const std::string& name) const {
  for (const Names& names : llvm::reverse(frame_.names)) {
    if (const auto found = names.find(name); found != names.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace pliant::onnx
