// A generated ONNX graph, with what the generator knows about its values.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_GRAPH_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_GRAPH_H_

#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "compiler/onnx/onnx.pb.h"
#include "ir/dialect.h"

namespace pliant::property {

using ir::DType;

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// No tensor of a trial has more elements, even with its dims of 0 counted as 1.
inline constexpr int64_t kMostElements = 1 << 16;

// A product. It does not use shape::Expr, which is among the things under test.
struct Dim {
  int64_t factor = 1;
  std::multiset<int> symbols;

  bool is_static() const { return symbols.empty(); }
  bool operator==(const Dim&) const = default;
};
using Dims = std::vector<Dim>;

Dim Product(const Dims& dims);
// What an input calls a dim that is not static.
std::string NameOf(const Dim& dim);

struct Symbol {
  enum Kind {
    kFree,     // The trial chooses it.
    kOrOne,    // The sum of `terms`, or 1 if the trial so chooses
    kDerived,  // At most the sum of `terms`
  };
  Kind kind = kFree;
  Dims terms;  // Over earlier symbols
};

// A value for each symbol.
using Sizes = std::vector<int64_t>;
int64_t Evaluate(const Dim& dim, const Sizes& sizes);

struct Value {
  std::string name;
  DType dtype = DType::kF32;
  Dims dims;
  double bound = kUnbounded;  // On the magnitude of any element but NaN
  int grain = 0;              // If exact, each finite element is a multiple of 2^-grain.
  double error = 0;           // How far rounding can set two correct results apart
  uint32_t anonymous = 0;     // For an input: a bit for each axis whose dim has no name

  int64_t rank() const { return dims.size(); }
  bool is_exact() const { return error == 0; }
};

// What no output needs is not part of the model, so a graph shrinks by losing outputs and by
// turning steps into inputs.
struct Graph {
  std::vector<Symbol> symbols;
  std::vector<Value> inputs;
  std::vector<Value> steps;  // Their consumers rely on nothing that a Value does not say.
  std::vector<Value> outputs;
  std::vector<Value> tensors;    // Every computed value, for the cost of a trial
  std::vector<Dim> products;     // The multiplications in each matmul
  onnx_schema::GraphProto body;  // Nodes and initializers only
};

// Removes the nodes that the outputs of `body` do not need, taking the names in `given` as known.
// Returns every name that is needed.
std::set<std::string> Prune(onnx_schema::GraphProto& body, const std::set<std::string>& given = {});

onnx_schema::ModelProto ToModel(const Graph& graph);

// One line for each input, constant and node.
std::string ToText(const onnx_schema::GraphProto& graph, const std::string& indent = "  ");

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_GRAPH_H_
