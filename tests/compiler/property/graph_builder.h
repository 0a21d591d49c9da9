// Adds inputs, constants and nodes to a Graph.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_GRAPH_BUILDER_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_GRAPH_BUILDER_H_

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/reference/array.h"
#include "tests/compiler/property/graph.h"
#include "tests/compiler/property/random.h"

namespace pliant::property {

using Ints = std::vector<int64_t>;
using Values = std::vector<Value>;

struct Attribute {
  const char* name;
  std::variant<int64_t, float, std::string, Ints, onnx_schema::GraphProto> value;
};
using Attributes = std::vector<Attribute>;

// Small exact elements, within the bound and grain of `like`.
reference::Array RandomArray(const Value& like, const Ints& dims, Random& random);

onnx_schema::TensorProto ToTensor(const reference::Array& array, const std::string& name = "");

class GraphBuilder : public Random {
 public:
  GraphBuilder(uint64_t seed, bool has_denormals) : Random(seed), has_denormals(has_denormals) {}

  const bool has_denormals;  // Whether the target keeps them

  Graph& graph() { return graph_; }

  Dim NewSymbol(Symbol::Kind kind, Dims terms = {});
  // Absent if there are inputs enough, or if a trial could not tell the size of one of `dims`.
  std::optional<Value> NewInput(DType dtype, const Dims& dims);

  Value Constant(const reference::Array& array, double bound, int grain);
  Value RandomConstant(DType dtype, const Dims& dims);
  Value Scalar(DType dtype, double number);
  Value List(const Ints& numbers);

  // The i64 vector of `dims`, taken from the shape of `near` or else of an earlier value.
  Value ShapeOf(const Dims& dims, const Value& near);
  // An i64 of rank 0.
  Value SizeOf(const Dim& dim, const Value& near);

  // Adds a node, and returns `result` with its name. An operand without a name is left out. `op`
  // may begin with a domain, as in "com.microsoft.MatMulNBits".
  Value Emit(const std::string& op, const Values& operands, Value result,
             const Attributes& attributes = {});
  Values EmitMany(const std::string& op, const Values& operands, Values results,
                  const Attributes& attributes = {});

  // Makes `value` a step of the graph or subgraph, which later rules may use.
  void Offer(const Value& value) { graph_.steps.push_back(value); }
  // The inputs and the steps that are in scope.
  Values Offered() const;

  // The subgraph of the nodes that `body` adds. It gets `arguments` with names, and gives results.
  onnx_schema::GraphProto Subgraph(Values arguments,
                                   llvm::function_ref<Values(const Values&)> body);
  bool in_subgraph() const { return in_subgraph_; }

 private:
  void Christen(Value& value);
  Value ListOfOne(const Dim& dim, const Value& near);

  Graph graph_;
  int names_ = 0;
  bool in_subgraph_ = false;
  std::map<int, Value> sources_;  // For each symbol, the first value that has it as a dim
};

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_GRAPH_BUILDER_H_
