// A model that compiles quickly, and whose result tells which weights it has.
#ifndef PLIANT_TESTS_COMPILER_JIT_SAMPLE_MODEL_H_
#define PLIANT_TESTS_COMPILER_JIT_SAMPLE_MODEL_H_

#include <string>
#include <vector>

#include "compiler/onnx/onnx.pb.h"

namespace pliant {

inline std::string FloatBytes(float value, int count) {
  const std::vector<float> values(count, value);
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

// y = x + w, where x is f32[n, 1] and w has `width` elements, which go up by 1 from `first`.
inline onnx_schema::ModelProto SampleModel(float first, int width = 4) {
  onnx_schema::ModelProto model;
  model.set_ir_version(8);
  model.add_opset_import()->set_version(18);
  onnx_schema::GraphProto& graph = *model.mutable_graph();
  onnx_schema::NodeProto& add = *graph.add_node();
  add.set_op_type("Add");
  add.add_input("x");
  add.add_input("w");
  add.add_output("y");
  onnx_schema::TensorProto& w = *graph.add_initializer();
  w.set_name("w");
  w.set_data_type(onnx_schema::TensorProto::FLOAT);
  w.add_dims(width);
  for (int i = 0; i < width; ++i) *w.mutable_raw_data() += FloatBytes(first + i, 1);
  graph.add_input()->set_name("x");
  auto& type = *graph.mutable_input(0)->mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx_schema::TensorProto::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("n");
  type.mutable_shape()->add_dim()->set_dim_value(1);
  graph.add_output()->set_name("y");
  return model;
}

inline void MakeExternal(onnx_schema::TensorProto& tensor, const std::string& location) {
  tensor.clear_raw_data();
  tensor.set_data_location(onnx_schema::TensorProto::EXTERNAL);
  tensor.add_external_data()->set_key("location");
  tensor.mutable_external_data(0)->set_value(location);
}

// SampleModel, with the 4 elements of w in the file `location`.
inline onnx_schema::ModelProto SampleModelWithExternalData(const std::string& location) {
  onnx_schema::ModelProto model = SampleModel(0);
  MakeExternal(*model.mutable_graph()->mutable_initializer(0), location);
  return model;
}

#ifdef __aarch64__
inline constexpr char kForeignCpu[] = "x86-64-v3";
#else
inline constexpr char kForeignCpu[] = "armv8-a";
#endif

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_JIT_SAMPLE_MODEL_H_
