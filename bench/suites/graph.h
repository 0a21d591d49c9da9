// Builds an ONNX model whose weights are random, and the same each time.
#ifndef PLIANT_BENCH_SUITES_GRAPH_H_
#define PLIANT_BENCH_SUITES_GRAPH_H_

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/onnx/onnx.pb.h"
#include "runtime/tensor.h"

namespace pliant::bench {

using Value = std::string;  // The name of a tensor
using Ints = std::vector<int64_t>;

class Graph {
 public:
  using Dim = std::variant<int64_t, const char*>;  // A size, or the name of a dynamic dim
  using Attribute = std::pair<const char*, std::variant<int64_t, Ints>>;

  // `build` adds the inputs, nodes and outputs.
  explicit Graph(const std::function<void(Graph&)>& build);

  Value Input(const std::string& name, const std::vector<Dim>& dims, DType dtype = DType::kFloat32);
  Value Output(const Value& value);

  // Uniform within `spread` of `center`.
  Value Weight(const Ints& dims, float spread, float center = 0);
  Value Float(float number);
  Value Integer(int64_t number);
  Value List(const Ints& numbers);

  Value Node(const char* op, const std::vector<Value>& inputs,
             const std::vector<Attribute>& attributes = {});
  // Into equal parts of the last axis.
  std::vector<Value> Split(const Value& x, int parts);

  const onnx_schema::ModelProto& model() const { return model_; }

 private:
  Value NewName() { return "v" + std::to_string(names_++); }
  Value Constant(DType dtype, const Ints& dims, std::string bytes);

  onnx_schema::ModelProto model_;
  int names_ = 0;
  std::mt19937 random_;
};

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_GRAPH_H_
