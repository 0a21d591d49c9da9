#include "compiler/onnx/graph/graph_importer.h"

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/file/dependencies.h"
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

using onnx_schema::GraphProto;
using onnx_schema::NodeProto;

// What a node, an initializer or a name costs, in the steps of shape_analysis/cost.h. Subgraphs are
// imported on trial, and nested trials multiply.
constexpr int64_t kStepsPerEntry = 20;

// Each one doubles what is left of a loop's body.
constexpr int64_t kMostForks = 64;

bool IsInLoop(const Scope& scope) {
  return scope.iteration || (scope.parent != nullptr && IsInLoop(*scope.parent));
}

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

// Whether the op takes a scalar there, and a list of one alike.
bool TakesOneElement(llvm::StringRef op, size_t input) {
  return op == "If" || op == "Range" || (op == "Loop" && input < 2) ||
         (op == "NonMaxSuppression" && input >= 2);
}

}  // namespace

GraphImporter::GraphImporter(Builder& builder, WeightLoader& weights, const ModelSummary& summary,
                             CustomImporter& custom)
    : builder_(builder),
      weights_(weights),
      functions_(summary.functions),
      custom_(custom),
      frame_{.opset = summary.opset} {
  builder_.AllowSteps(kImportSteps + kImportStepsPerNode * summary.node_count +
                      kImportStepsPerCostlyNode *
                          std::min<int64_t>(summary.node_count, kCostlyNodes));
}

absl::StatusOr<Values> GraphImporter::Import(const GraphProto& graph, Names inputs) {
  frame_.names.push_back(std::move(inputs));
  const absl::Cleanup leave = [this, origin = builder_.origin()] {
    frame_.names.pop_back();
    builder_.set_origin(origin);
  };
  builder_.Spend(kStepsPerEntry *
                 (graph.initializer_size() + graph.input_size() + graph.output_size()));
  PLIANT_RETURN_IF_ERROR(builder_.status());
  PLIANT_RETURN_IF_ERROR(ImportInitializers(graph));
  // A branch would pack a sequence that its loop expects to grow.
  const bool may_fork =
      IsInLoop(builder_.scope()) && llvm::none_of(frame_.names.back(), [](const auto& named) {
        return named.second.sequence != nullptr;
      });
  return ImportRest(graph, InDependencyOrder(graph.node()), may_fork);
}

absl::StatusOr<Values> GraphImporter::ImportRest(const GraphProto& graph,
                                                 llvm::ArrayRef<const NodeProto*> nodes,
                                                 bool may_fork) {
  for (; !nodes.empty(); nodes = nodes.drop_front()) {
    const NodeProto& proto = *nodes.front();
    Scope& scope = builder_.scope();
    Fork fork;
    fork.at = &scope;
    const bool forks =
        may_fork && forks_ < kMostForks && functions_.CalledBy(proto, opset()) == nullptr;
    Fork* const outer = builder_.SetFork(forks ? &fork : nullptr);
    const absl::Status status = ImportNode(graph.node(), proto);
    builder_.SetFork(nullptr);
    const absl::Cleanup restore = [&] { builder_.SetFork(outer); };
    if (fork.condition) {
      ++forks_;
      builder_.set_scope(scope);
      builder_.TakeContradiction();
      for (const std::string& name : proto.output()) frame_.names.back().erase(name);
      return EmitBranches(Node(*this, proto, {}, NamedAttributes()), fork.condition,
                          [&](bool /*taken*/) {
                            frame_.names.emplace_back();
                            const absl::Cleanup leave = [this] { frame_.names.pop_back(); };
                            return ImportRest(graph, nodes, may_fork);
                          });
    }
    PLIANT_RETURN_IF_ERROR(builder_.status());
    PLIANT_RETURN_IF_ERROR(status);
  }
  Values outputs;
  for (const onnx_schema::ValueInfoProto& output : graph.output()) {
    const Value value = Find(output.name()).value_or(Value());
    if (!value) {
      return absl::InvalidArgumentError(absl::StrCat("nothing defines the output '", output.name(),
                                                     "' of graph '", graph.name(), "'"));
    }
    builder_.set_origin(absl::StrCat("output '", output.name(), "'"));
    tells_lists_from_scalars_ |= value.may_be_list;
    outputs.push_back(value.tensor ? Refresh(value.tensor) : value);
  }
  return outputs;
}

absl::StatusOr<Values> GraphImporter::ImportSubgraph(const Node& node, llvm::StringRef attribute,
                                                     const Values& inputs) {
  const GraphProto& graph = node.Attribute(attribute)->g();
  if (graph.input_size() != std::ssize(inputs)) {
    return node.Error("needs its ", attribute.str(), " to take ", inputs.size(),
                      " inputs, but it takes ", graph.input_size());
  }
  Names names;
  for (auto [declared, input] : llvm::zip_equal(graph.input(), inputs))
    names[declared.name()] = input;
  return Import(graph, std::move(names));
}

Result GraphImporter::ImportAny(const NodeProto& proto, const Node& node) {
  if (const std::string name = RuleName(proto); custom_.Defines(name)) {
    tells_lists_from_scalars_ |= llvm::any_of(node.values(), std::mem_fn(&Value::may_be_list));
    return custom_.Import(name, node);
  }
  const onnx_schema::FunctionProto* function = functions_.CalledBy(proto, opset());
  return function != nullptr ? ImportCall(*function, node) : ImportOp(proto, node);
}

Result GraphImporter::ImportOp(const NodeProto& proto, const Node& node) {
  const OpRule& rule = *FindRule(RuleName(proto), node.opset());
  PLIANT_RETURN_IF_ERROR(Validate(rule, proto, node));
  PLIANT_ASSIGN_OR_RETURN(Outputs outputs, rule.import(node));
  for (auto [i, input] : llvm::enumerate(node.values())) {
    if (!input.may_be_list || TakesOneElement(rule.name, i)) continue;
    tells_lists_from_scalars_ |= !IsElementwise(rule);
    for (Value& output : outputs.values)
      output.may_be_list = output.tensor && output.tensor.rank() == 0;
  }
  return outputs;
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
    if (!other.names.back().try_emplace(name, call.value(i)).second) {
      return call.Error("calls a function that has the input '", name, "' twice");
    }
  }
  std::swap(frame_, other);
  const absl::Cleanup leave = [&] { std::swap(frame_, other); };
  for (const NodeProto* node : InDependencyOrder(function.node())) {
    const absl::Status status = ImportNode(function.node(), *node);
    PLIANT_RETURN_IF_ERROR(builder_.status());
    PLIANT_RETURN_IF_ERROR(status);
  }
  Values outputs;
  for (const std::string& name : function.output()) {
    outputs.push_back(Find(name).value_or(Value()));
    if (!outputs.back())
      return call.Error("calls a function that does not define its output '", name, "'");
  }
  return outputs;
}

absl::Status GraphImporter::ImportInitializers(const GraphProto& graph) {
  for (const onnx_schema::SparseTensorProto& sparse : graph.sparse_initializer()) {
    builder_.set_origin(absl::StrCat("initializer '", sparse.values().name(), "'"));
    PLIANT_ASSIGN_OR_RETURN(const Tensor dense, weights_.EmitSparse(sparse, builder_));
    frame_.names.back().try_emplace(sparse.values().name(), dense);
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
  Values inputs;
  for (const std::string& name : proto.input()) {
    std::optional<Value> input = name.empty() ? Value() : Find(name);
    if (!input) return UndefinedName(nodes, proto, name);
    if (input->tensor) input->tensor = Refresh(input->tensor);
    inputs.push_back(*std::move(input));
  }
  const Node node(*this, proto, std::move(inputs), ResolveAttributes(proto, frame_.attributes));
  PLIANT_ASSIGN_OR_RETURN(Outputs outputs, ImportAny(proto, node));
  if (proto.output_size() > std::ssize(outputs.values)) {
    return node.Error("has ", proto.output_size(), " outputs, but gives ", outputs.values.size());
  }
  ++nodes_imported_;
  for (auto [name, output] : llvm::zip(proto.output(), outputs.values)) {
    if (name.empty()) continue;
    if (output.tensor && output.tensor.rank() > kMaxRank) {
      return node.Error("gives rank ", output.tensor.rank(), ", but Pliant allows at most ",
                        kMaxRank);
    }
    if (output.tensor) output.tensor = NameLongDims(output.tensor);
    if (!frame_.names.back().try_emplace(name, output).second) {
      return node.Error("defines '", name, "', which is defined already");
    }
  }
  return absl::OkStatus();
}

std::optional<Value> GraphImporter::Find(const std::string& name) const {
  for (const Names& names : llvm::reverse(frame_.names)) {
    if (const auto found = names.find(name); found != names.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace pliant::onnx
