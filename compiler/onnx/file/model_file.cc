#include "compiler/onnx/file/model_file.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/limits.h"
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

using onnx_schema::ModelProto;

class Surveyor {
 public:
  Surveyor(ModelSummary summary, const std::set<std::string>& custom)
      : summary_(std::move(summary)), custom_(custom) {}

  absl::StatusOr<ModelSummary> Run(const onnx_schema::GraphProto& graph) {
    PLIANT_RETURN_IF_ERROR(CheckOperands("the model", graph.input_size(), graph.output_size()));
    PLIANT_RETURN_IF_ERROR(Visit(graph.node(), summary_.opset, 0));
    if (unsupported_.empty()) return summary_;
    std::string message = "the model uses operators that Pliant does not support:";
    for (const auto& [name, uses] : unsupported_) {
      absl::StrAppend(&message, "\n  ", name, ": ", uses.count,
                      uses.count == 1 ? " use, in " : " uses, the first in ", uses.first);
    }
    absl::StrAppend(&message,
                    "\nExport the model without them; docs/reference/operators.md lists the rest, "
                    "and says how to define your own.");
    return absl::UnimplementedError(message);
  }

 private:
  struct Uses {
    std::string first;
    int64_t count = 0;
  };

  static absl::Status CheckOperands(const std::string& subject, int inputs, int outputs) {
    if (inputs <= kMaxOperands && outputs <= kMaxOperands) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        subject, " has ", std::max(inputs, outputs), inputs > outputs ? " inputs" : " outputs",
        ", but Pliant allows at most ", kMaxOperands, "; split it in parts"));
  }

  absl::Status Count(const onnx_schema::NodeProto& node) {
    if (++summary_.node_count <= kMaxNodes) {
      return CheckOperands(NodeOrigin(node), node.input_size(), node.output_size());
    }
    return absl::ResourceExhaustedError(absl::StrCat(
        calls_.empty() ? "the model has" : "the model's functions expand to", " more than ",
        kMaxNodes, " nodes, the most that Pliant allows; split it in parts"));
  }

  absl::Status Visit(const google::protobuf::RepeatedPtrField<onnx_schema::NodeProto>& nodes,
                     int64_t opset, int depth) {
    for (const onnx_schema::NodeProto& node : nodes) {
      PLIANT_RETURN_IF_ERROR(Count(node));
      if (custom_.contains(RuleName(node))) continue;
      if (const onnx_schema::FunctionProto* function = summary_.functions.CalledBy(node, opset)) {
        PLIANT_RETURN_IF_ERROR(VisitCall(node, *function, opset, depth));
      } else if (const std::optional<std::string> name = UnsupportedName(node, opset)) {
        ++unsupported_.try_emplace(*name, Uses{NodeOrigin(node)}).first->second.count;
      }
      for (const onnx_schema::AttributeProto& attribute : node.attribute()) {
        if (calls_.empty() && !attribute.ref_attr_name().empty()) {
          return absl::InvalidArgumentError(
              absl::StrCat(NodeOrigin(node), " refers to the attribute '",
                           attribute.ref_attr_name(), "', but is in no function"));
        }
        if (!attribute.has_g()) continue;
        if (depth == kMaxSubgraphNesting) {
          return absl::InvalidArgumentError(absl::StrCat(NodeOrigin(node), " is nested more than ",
                                                         kMaxSubgraphNesting, " subgraphs deep"));
        }
        PLIANT_RETURN_IF_ERROR(Visit(attribute.g().node(), opset, depth + 1));
      }
    }
    return absl::OkStatus();
  }

  absl::Status VisitCall(const onnx_schema::NodeProto& node,
                         const onnx_schema::FunctionProto& function, int64_t opset, int depth) {
    const auto refuse = [&](const auto&... parts) {
      return absl::InvalidArgumentError(absl::StrCat(NodeOrigin(node), parts...));
    };
    if (llvm::is_contained(calls_, &function)) {
      return refuse(" is a recursive call, which ONNX does not allow");
    }
    if (calls_.size() == kMaxFunctionNesting) {
      return refuse(" is nested more than ", kMaxFunctionNesting, " functions deep");
    }
    opset = DefaultOpset(function.opset_import(), opset);
    if (opset > kLatestOpset) {
      return refuse(" calls a function with opset ", opset,
                    ", but the newest that Pliant knows is ", kLatestOpset);
    }
    calls_.push_back(&function);
    PLIANT_RETURN_IF_ERROR(Visit(function.node(), opset, depth));
    calls_.pop_back();
    return absl::OkStatus();
  }

  static std::optional<std::string> UnsupportedName(const onnx_schema::NodeProto& node,
                                                    int64_t opset) {
    std::string name = RuleName(node);
    if (!node.overload().empty()) return absl::StrCat(name, " (overload '", node.overload(), "')");
    if (absl::StrContains(node.op_type(), '.')) return name;
    if (FindRule(name, opset) != nullptr) return std::nullopt;
    if (FindRule(name, kLatestOpset) == nullptr) return name;
    return absl::StrCat(name, " (in opset ", opset, "; a newer one is needed)");
  }

  std::vector<const onnx_schema::FunctionProto*> calls_;
  ModelSummary summary_;
  const std::set<std::string>& custom_;
  std::map<std::string, Uses> unsupported_;
};

}  // namespace

absl::StatusOr<ModelProto> ParseModel(const Source& source) {
  const absl::string_view bytes = source.bytes();
  ModelProto model;
  if (!model.ParseFromArray(bytes.data(), bytes.size()) || !model.has_graph()) {
    return absl::InvalidArgumentError(absl::StrCat(
        source.name(), " (", bytes.size(),
        " bytes) is truncated, damaged or not an ONNX model; download or export it again"));
  }
  return model;
}

absl::StatusOr<ModelSummary> Survey(const ModelProto& model, const std::set<std::string>& custom) {
  if (!model.has_graph() || model.opset_import().empty()) {
    return absl::InvalidArgumentError(
        "the model lacks its graph or its opset, so it is truncated or damaged; download or export "
        "it again");
  }
  const int64_t opset = DefaultOpset(model.opset_import(), 1);
  if (opset > kLatestOpset || model.ir_version() > onnx_schema::IR_VERSION) {
    return absl::UnimplementedError(
        absl::StrCat("the model has opset ", opset, " and IR version ", model.ir_version(),
                     ", but the newest that Pliant knows are ", kLatestOpset, " and ",
                     onnx_schema::IR_VERSION, "; export it for those, or update Pliant"));
  }
  PLIANT_ASSIGN_OR_RETURN(FunctionTable functions, FunctionTable::Of(model));
  return Surveyor({.opset = opset, .functions = std::move(functions)}, custom).Run(model.graph());
}

}  // namespace pliant::onnx
