#include "bench/suites/graph.h"

#include <array>
#include <cstring>
#include <memory>

namespace pliant::bench {
namespace {

using onnx_schema::AttributeProto;

constexpr int kOpset = 18;

template <typename T>
std::string BytesOf(const T* elements, size_t count) {
  return {reinterpret_cast<const char*>(elements), count * sizeof(T)};
}

void FillWithFloats(std::string& bytes, float spread, float center, std::mt19937& random) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    const float element = center + spread * 0x1p-31f * static_cast<int32_t>(random());
    std::memcpy(&bytes[offset], &element, sizeof(float));
  }
}

// Rounding each of a billion elements would be slow, so they are drawn from a table of levels.
void FillWithHalves(std::string& bytes, float spread, float center, std::mt19937& random) {
  constexpr int kLevelBits = 10;
  constexpr int kLevels = 1 << kLevelBits;
  std::array<_Float16, kLevels> levels;
  for (int level = 0; level < kLevels; ++level) {
    levels[level] = static_cast<_Float16>(center + spread * (2 * level + 1 - kLevels) / kLevels);
  }
  uint32_t bits = 0;
  for (size_t i = 0; i < bytes.size() / sizeof(_Float16); ++i) {
    bits = i % (32 / kLevelBits) == 0 ? random() : bits >> kLevelBits;
    std::memcpy(&bytes[i * sizeof(_Float16)], &levels[bits % kLevels], sizeof(_Float16));
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be comparable.
Graph::Graph(const std::function<void(Graph&)>& build, DType floats) : floats_(floats), random_(1) {
  model_.set_ir_version(onnx_schema::IR_VERSION_2021_7_30);  // Every peer can read this one.
  model_.add_opset_import()->set_version(kOpset);
  build(*this);
}

Value Graph::Input(const std::string& name, const std::vector<Dim>& dims,
                   std::optional<DType> dtype) {
  onnx_schema::ValueInfoProto& input = *model_.mutable_graph()->add_input();
  input.set_name(name);
  auto& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(dtype.value_or(floats_)));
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
  std::string bytes(TensorBytes(floats_, dims).value(), '\0');
  (floats_ == DType::kFloat16 ? FillWithHalves : FillWithFloats)(bytes, spread, center, random_);
  weights_.push_back(model_.graph().initializer_size());
  return Constant(floats_, dims, std::move(bytes));
}

Value Graph::Float(float number, std::optional<DType> dtype) {
  if (dtype.value_or(floats_) == DType::kFloat32) {
    return Constant(DType::kFloat32, {}, BytesOf(&number, 1));
  }
  const auto half = static_cast<_Float16>(number);
  return Constant(DType::kFloat16, {}, BytesOf(&half, 1));
}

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

void Graph::MoveWeights(std::ostream& file, const std::string& location) {
  size_t offset = 0;
  for (const int position : std::exchange(weights_, {})) {
    onnx_schema::TensorProto& tensor = *model_.mutable_graph()->mutable_initializer(position);
    const std::unique_ptr<std::string> bytes(tensor.release_raw_data());
    file << *bytes;
    tensor.set_data_location(onnx_schema::TensorProto::EXTERNAL);
    const auto describe = [&](const char* key, const std::string& value) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    describe("location", location);
    describe("offset", std::to_string(offset));
    describe("length", std::to_string(bytes->size()));
    offset += bytes->size();
  }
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
