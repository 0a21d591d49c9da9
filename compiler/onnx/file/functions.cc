#include "compiler/onnx/file/functions.h"

#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

using onnx_schema::AttributeProto;
using onnx_schema::FunctionProto;

// Each reference searches them.
constexpr int64_t kMaxAttributes = 256;

std::string DomainOf(const std::string& domain) { return IsDefaultDomain(domain) ? "" : domain; }

}  // namespace

absl::StatusOr<FunctionTable> FunctionTable::Of(const onnx_schema::ModelProto& model) {
  FunctionTable table;
  for (const FunctionProto& function : model.functions()) {
    const Key key = {DomainOf(function.domain()), function.name(), function.overload()};
    if (!table.functions_.try_emplace(key, &function).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("the model defines the function '", function.name(), "' twice"));
    }
    if (function.attribute_size() + function.attribute_proto_size() > kMaxAttributes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the function '", function.name(), "' has more than ", kMaxAttributes, " attributes"));
    }
  }
  return table;
}

const FunctionProto* FunctionTable::CalledBy(const onnx_schema::NodeProto& node,
                                             int64_t opset) const {
  const auto found = functions_.find({DomainOf(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() || IsOperator(node, opset) ? nullptr : found->second;
}

int64_t DefaultOpset(
    const google::protobuf::RepeatedPtrField<onnx_schema::OperatorSetIdProto>& imports,
    int64_t fallback) {
  int64_t opset = 0;
  for (const onnx_schema::OperatorSetIdProto& entry : imports) {
    if (IsDefaultDomain(entry.domain())) opset = std::max(opset, entry.version());
  }
  return opset > 0 ? opset : fallback;
}

absl::StatusOr<NamedAttributes> BindAttributes(const FunctionProto& function, const Node& call) {
  NamedAttributes defaults;
  for (const AttributeProto& attribute : function.attribute_proto()) {
    defaults.push_back({attribute.name(), &attribute});
  }
  NamedAttributes bound = call.attributes();
  for (const auto& [name, value] : bound) {
    if (FindAttribute(defaults, name) == nullptr &&
        !llvm::is_contained(function.attribute(), name)) {
      return call.Error("has the attribute '", name.str(), "', which its function does not take");
    }
    if (FindAttribute(bound, name) != value)
      return call.Error("has the attribute '", name.str(), "' twice");
  }
  llvm::append_range(bound, defaults);
  for (const auto& [name, value] : bound) {
    if (!value->has_g()) continue;
    return call.Error("gives its function a graph as the attribute '", name.str(),
                      "', which Pliant does not support; inline the function");
  }
  return bound;
}

NamedAttributes ResolveAttributes(const onnx_schema::NodeProto& node,
                                  const NamedAttributes& bound) {
  NamedAttributes resolved;
  for (const AttributeProto& attribute : node.attribute()) {
    const std::string& reference = attribute.ref_attr_name();
    const AttributeProto* value = reference.empty() ? &attribute : FindAttribute(bound, reference);
    if (value != nullptr) resolved.push_back({attribute.name(), value});
  }
  return resolved;
}

}  // namespace pliant::onnx
