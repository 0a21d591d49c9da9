#include "bench/suites/graph.h"

#include <cstring>

namespace pliant::bench {
namespace {

using onnx_schema::AttributeProto;

constexpr int kOpset = 18;

template <typename T>
std::string BytesOf(const T* elements, size_t count) {
  return {reinterpret_cast<const char*>(elements), count * sizeof(T)};
}

}  // namespace

// NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be comparable.
Graph::Graph(const std::function<void(Graph&)>& build) : random_(1) {
  model_.set_ir_version(onnx_schema::IR_VERSION_2021_7_30);  // Every peer can read this one.
  model_.add_opset_import()->set_version(kOpset);
  build(*this);
}

Value Graph::Input(const std::string& name, const std::vector<Dim>& dims, DType dtype) {
  onnx_schema::ValueInfoProto& input = *model_.mutable_graph()->add_input();
  input.set_name(name);
  auto& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(dtype));
  for (const Dim& dim : dims) {
    auto& declared = *type.mutable_shape()->add_dim();
    if (const auto* size = std::get_if<int64_t>(&dim)) {
      declared.set_dim_value(*size);
    } else {
      declared.set_dim_param(std::get<const char*>(dim));
    }
  }
  return name;
}

Value Graph::Output(const Value& value) {
  model_.mutable_graph()->add_output()->set_name(value);
  return value;
}

Value Graph::Weight(const Ints& dims, float spread, float center) {
  std::string bytes(TensorBytes(DType::kFloat32, dims).value(), '\0');
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    const float element = center + spread * 0x1p-31f * static_cast<int32_t>(random_());
    std::memcpy(&bytes[offset], &element, sizeof(float));
  }
  return Constant(DType::kFloat32, dims, std::move(bytes));
}

Value Graph::Float(float number) { return Constant(DType::kFloat32, {}, BytesOf(&number, 1)); }

Value Graph::Integer(int64_t number) { return Constant(DType::kInt64, {}, BytesOf(&number, 1)); }

Value Graph::List(const Ints& numbers) {
  return Constant(DType::kInt64, {std::ssize(numbers)}, BytesOf(numbers.data(), numbers.size()));
}

Value Graph::Node(const char* op, const std::vector<Value>& inputs,
                  const std::vector<Attribute>& attributes) {
  onnx_schema::NodeProto& node = *model_.mutable_graph()->add_node();
  node.set_op_type(op);
  for (const Value& input : inputs) node.add_input(input);
  for (const auto& [name, value] : attributes) {
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* list = std::get_if<Ints>(&value)) {
      attribute.set_type(AttributeProto::INTS);
      attribute.mutable_ints()->Add(list->begin(), list->end());
    } else {
      attribute.set_type(AttributeProto::INT);
      attribute.set_i(std::get<int64_t>(value));
    }
  }
  node.add_output(NewName());
  return node.output(0);
}

std::vector<Value> Graph::Split(const Value& x, int parts) {
  Node("Split", {x}, {{"axis", -1}, {"num_outputs", parts}});
  onnx_schema::NodeProto& node = *model_.mutable_graph()->mutable_node()->rbegin();
  while (node.output_size() < parts) node.add_output(NewName());
  return {node.output().begin(), node.output().end()};
}

Value Graph::Constant(DType dtype, const Ints& dims, std::string bytes) {
  onnx_schema::TensorProto& tensor = *model_.mutable_graph()->add_initializer();
  tensor.set_name(NewName());
  tensor.set_data_type(static_cast<int>(dtype));
  tensor.mutable_dims()->Add(dims.begin(), dims.end());
  tensor.set_raw_data(std::move(bytes));
  return tensor.name();
}

}  // namespace pliant::bench
