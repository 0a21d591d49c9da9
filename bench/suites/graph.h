// Builds an ONNX model whose weights are random, and the same each time.
#ifndef PLIANT_BENCH_SUITES_GRAPH_H_
#define PLIANT_BENCH_SUITES_GRAPH_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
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

  // `build` adds the inputs, nodes and outputs. `floats` is float32 or float16. It is the type of
  // the weights, and of each input and number that is given no other.
  explicit Graph(const std::function<void(Graph&)>& build, DType floats = DType::kFloat32);

  Value Input(const std::string& name, const std::vector<Dim>& dims,
              std::optional<DType> dtype = {});
  Value Output(const Value& value);

  // Uniform within `spread` of `center`.
  Value Weight(const Ints& dims, float spread, float center = 0);
  Value Float(float number, std::optional<DType> dtype = {});
  Value Integer(int64_t number);
  Value List(const Ints& numbers);

  Value Node(const char* op, const std::vector<Value>& inputs,
             const std::vector<Attribute>& attributes = {});
  // Into equal parts of the last axis.
  std::vector<Value> Split(const Value& x, int parts);

  // Writes the weights back to back, in the order in which they were made. The model then has them
  // as external data in the file named `location`, and so is not bound by protobuf's 2 GB.
  void MoveWeights(std::ostream& file, const std::string& location);

  DType floats() const { return floats_; }
  const onnx_schema::ModelProto& model() const { return model_; }

 private:
  Value NewName() { return "v" + std::to_string(names_++); }
  Value Constant(DType dtype, const Ints& dims, std::string bytes);

  DType floats_;
  onnx_schema::ModelProto model_;
  std::vector<int> weights_;  // Positions among the initializers
  int names_ = 0;
  std::mt19937 random_;
};

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_GRAPH_H_
