#include "tests/compiler/property/graph.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/reference/array.h"

namespace pliant::property {
namespace {

using onnx_schema::AttributeProto;
using onnx_schema::GraphProto;

constexpr int kOpset = 23;
constexpr int kIrVersion = 10;

void Declare(const Value& input, onnx_schema::ValueInfoProto& info) {
  info.set_name(input.name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(input.dtype));
  auto& shape = *type.mutable_shape();
  for (auto [axis, dim] : llvm::enumerate(input.dims)) {
    auto& declared = *shape.add_dim();
    if (dim.is_static()) {
      declared.set_dim_value(dim.factor);
    } else if ((input.anonymous >> axis & 1) == 0) {
      declared.set_dim_param(NameOf(dim));
    }
  }
}

std::string TypeName(int dtype) { return ir::stringifyDType(static_cast<DType>(dtype)).str(); }

std::string ToText(const onnx_schema::TensorProto& tensor) {
  constexpr int64_t kShown = 8;
  const auto dtype = static_cast<DType>(tensor.data_type());
  std::string text =
      absl::StrCat(TypeName(tensor.data_type()), "[", absl::StrJoin(tensor.dims(), ","), "]");
  if (ir::IsNibble(dtype)) return text;
  const reference::Array array(dtype, {tensor.dims().begin(), tensor.dims().end()},
                               tensor.raw_data());
  for (int64_t i = 0; i < array.size() && array.size() <= kShown; ++i) {
    absl::StrAppend(&text, " ",
                    ir::IsFloat(array.dtype()) ? absl::StrCat(array.FloatAt(i))
                                               : absl::StrCat(array.IntegerAt(i)));
  }
  return text;
}

std::string ToText(const AttributeProto& attribute, const std::string& indent) {
  switch (attribute.type()) {
    case AttributeProto::INT:
      return absl::StrCat(attribute.i());
    case AttributeProto::FLOAT:
      return absl::StrCat(attribute.f());
    case AttributeProto::INTS:
      return absl::StrCat("[", absl::StrJoin(attribute.ints(), ","), "]");
    case AttributeProto::GRAPH:
      return absl::StrCat("{\n", property::ToText(attribute.g(), indent + "  "), indent, "}");
    default:
      return attribute.s();
  }
}

}  // namespace

Dim Product(const Dims& dims) {
  Dim product;
  for (const Dim& dim : dims) {
    product.factor *= dim.factor;
    product.symbols.insert(dim.symbols.begin(), dim.symbols.end());
  }
  return product;
}

std::string NameOf(const Dim& dim) {
  return absl::StrCat(dim.factor == 1 ? "" : absl::StrCat(dim.factor, "*"), "n",
                      absl::StrJoin(dim.symbols, "*n"));
}

int64_t Evaluate(const Dim& dim, const Sizes& sizes) {
  // Far above any size that a trial accepts, and low enough that a square cannot overflow.
  constexpr int64_t kCeiling = 1 << 30;
  int64_t size = std::min(dim.factor, kCeiling);
  for (int symbol : dim.symbols)
    size = std::min(size * std::min(sizes[symbol], kCeiling), kCeiling);
  return size;
}

std::set<std::string> Prune(GraphProto& body, const std::set<std::string>& given) {
  std::set<std::string> needed;
  for (const auto& output : body.output()) needed.insert(output.name());
  for (int i = body.node_size() - 1; i >= 0; --i) {
    onnx_schema::NodeProto& node = *body.mutable_node(i);
    for (std::string& name : *node.mutable_output()) {
      if (given.contains(name)) name += "_replaced";
    }
    if (llvm::none_of(node.output(), [&](const auto& name) { return needed.contains(name); })) {
      body.mutable_node()->DeleteSubrange(i, 1);
      continue;
    }
    needed.insert(node.input().begin(), node.input().end());
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) needed.merge(Prune(*attribute.mutable_g()));
    }
  }
  return needed;
}

onnx_schema::ModelProto ToModel(const Graph& graph) {
  onnx_schema::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.add_opset_import()->set_version(kOpset);
  onnx_schema::OperatorSetIdProto& microsoft = *model.add_opset_import();
  microsoft.set_domain("com.microsoft");
  microsoft.set_version(1);
  GraphProto& body = *model.mutable_graph();
  body.set_name("random");
  *body.mutable_node() = graph.body.node();
  for (const Value& output : graph.outputs) body.add_output()->set_name(output.name);
  std::set<std::string> given;
  for (const Value& input : graph.inputs) given.insert(input.name);
  const std::set<std::string> needed = Prune(body, given);
  for (const Value& input : graph.inputs) {
    if (needed.contains(input.name)) Declare(input, *body.add_input());
  }
  for (const auto& constant : graph.body.initializer()) {
    if (needed.contains(constant.name())) *body.add_initializer() = constant;
  }
  return model;
}

std::string ToText(const GraphProto& graph, const std::string& indent) {
  std::string text;
  for (const auto& input : graph.input()) {
    absl::StrAppend(&text, indent, "input ", input.name());
    if (input.has_type()) {
      const auto& type = input.type().tensor_type();
      std::vector<std::string> dims;
      for (const auto& dim : type.shape().dim()) {
        dims.push_back(dim.has_dim_value()   ? absl::StrCat(dim.dim_value())
                       : dim.has_dim_param() ? dim.dim_param()
                                             : "?");
      }
      absl::StrAppend(&text, ": ", TypeName(type.elem_type()), "[", absl::StrJoin(dims, ","), "]");
    }
    text += "\n";
  }
  for (const auto& constant : graph.initializer()) {
    absl::StrAppend(&text, indent, constant.name(), " = ", ToText(constant), "\n");
  }
  for (const auto& node : graph.node()) {
    absl::StrAppend(&text, indent, absl::StrJoin(node.output(), ", "), " = ", node.op_type(), "(",
                    absl::StrJoin(node.input(), ", "), ")");
    for (const AttributeProto& attribute : node.attribute()) {
      absl::StrAppend(&text, " ", attribute.name(), "=", ToText(attribute, indent));
    }
    text += "\n";
  }
  for (const auto& out : graph.output())
    absl::StrAppend(&text, indent, "output ", out.name(), "\n");
  return text;
}

}  // namespace pliant::property
