#include "compiler/onnx/model_file.h"

#include <climits>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/onnx/op_table.h"
#include "proto/file_image.h"

namespace pliant::onnx {
namespace {

using onnx_schema::ModelProto;

constexpr int64_t kLatestIrVersion = 14;
constexpr int kMaxNesting = 24;

bool IsDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

class Surveyor {
 public:
  Surveyor(const ModelProto& model, int64_t opset) : model_(model), summary_{opset} {}

  absl::StatusOr<ModelSummary> Run() {
    PLIANT_RETURN_IF_ERROR(Visit(model_.graph(), 0));
    if (unsupported_.empty()) return summary_;
    std::string message = "the model uses operators that Pliant does not support:";
    for (const auto& [name, uses] : unsupported_) {
      absl::StrAppend(&message, "\n  ", name, ": ", uses.count,
                      uses.count == 1 ? " use, in " : " uses, the first in ", uses.first);
    }
    absl::StrAppend(&message, "\nExport the model without them; docs/operators.md lists the rest.");
    return absl::UnimplementedError(message);
  }

 private:
  struct Uses {
    std::string first;
    int64_t count = 0;
  };

  absl::Status Visit(const onnx_schema::GraphProto& graph, int depth) {
    for (const onnx_schema::NodeProto& node : graph.node()) {
      ++summary_.node_count;
      if (const std::optional<std::string> name = UnsupportedName(node)) {
        ++unsupported_.try_emplace(*name, Uses{NodeOrigin(node)}).first->second.count;
      }
      for (const onnx_schema::AttributeProto& attribute : node.attribute()) {
        if (!attribute.has_g()) continue;
        if (depth == kMaxNesting) {
          return absl::InvalidArgumentError(absl::StrCat(NodeOrigin(node), " is nested more than ",
                                                         kMaxNesting, " subgraphs deep"));
        }
        PLIANT_RETURN_IF_ERROR(Visit(attribute.g(), depth + 1));
      }
    }
    return absl::OkStatus();
  }

  std::optional<std::string> UnsupportedName(const onnx_schema::NodeProto& node) const {
    const bool standard = IsDefaultDomain(node.domain());
    std::string name = standard ? node.op_type() : node.domain() + "." + node.op_type();
    for (const onnx_schema::FunctionProto& function : model_.functions()) {
      if (function.name() == node.op_type() && function.domain() == node.domain()) {
        return name + " (a function of the model)";
      }
    }
    if (!standard || FindRule(name, kLatestOpset) == nullptr) return name;
    if (FindRule(name, summary_.opset) != nullptr) return std::nullopt;
    return absl::StrCat(name, " (in opset ", summary_.opset, "; a newer one is needed)");
  }

  const ModelProto& model_;
  ModelSummary summary_;
  std::map<std::string, Uses> unsupported_;
};

}  // namespace

bool IsLfsPointer(absl::string_view contents) {
  return absl::StartsWith(contents, "version https://git-lfs.");
}

absl::StatusOr<ModelProto> ReadModel(const std::string& path) {
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage file, proto::FileImage::Map(path));
  const absl::string_view bytes = file.bytes();
  if (IsLfsPointer(bytes)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", path, "' is a Git LFS pointer, not a model; fetch the model with `git lfs pull`"));
  }
  if (bytes.size() > INT_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", path, "' is over the 2 GiB that an ONNX file can hold; save it with external data"));
  }
  ModelProto model;
  if (!model.ParseFromArray(bytes.data(), bytes.size()) || !model.has_graph()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", path, "' (", bytes.size(),
        " bytes) is truncated, damaged or not an ONNX model; download or export it again"));
  }
  return model;
}

absl::StatusOr<ModelSummary> Survey(const ModelProto& model) {
  if (!model.has_graph() || model.opset_import().empty()) {
    return absl::InvalidArgumentError(
        "the model lacks its graph or its opset, so it is truncated or damaged; download or export "
        "it again");
  }
  int64_t opset = 0;
  for (const onnx_schema::OperatorSetIdProto& entry : model.opset_import()) {
    if (IsDefaultDomain(entry.domain())) opset = std::max(opset, entry.version());
  }
  if (opset > kLatestOpset || model.ir_version() > kLatestIrVersion) {
    return absl::UnimplementedError(
        absl::StrCat("the model has opset ", opset, " and IR version ", model.ir_version(),
                     ", but the newest that Pliant knows are ", kLatestOpset, " and ",
                     kLatestIrVersion, "; export it for those, or update Pliant"));
  }
  return Surveyor(model, opset).Run();
}

}  // namespace pliant::onnx
