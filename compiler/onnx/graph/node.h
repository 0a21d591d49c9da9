// One ONNX node, as the function that imports it sees it.
#ifndef PLIANT_COMPILER_ONNX_GRAPH_NODE_H_
#define PLIANT_COMPILER_ONNX_GRAPH_NODE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "compiler/onnx/emit/primitives.h"
#include "shape_analysis/status.h"

namespace pliant::onnx_schema {
class AttributeProto;
class NodeProto;
}  // namespace pliant::onnx_schema

namespace pliant::onnx {

class GraphImporter;

struct Sequence;

// What a name in a graph stands for: a tensor, or a sequence. Both are null for an input that is
// left out.
struct Value {
  Value(Tensor only = {}) : tensor(only) {}
  Value(Sequence items);
  explicit operator bool() const { return tensor || sequence; }

  Tensor tensor;
  std::shared_ptr<const Sequence> sequence;
  // It has rank 0, but would have the shape [1] if the model's scalar inputs had.
  bool may_be_list = false;
};

using Values = std::vector<Value>;

// Null for a sequence.
Tensors TensorsOf(llvm::ArrayRef<Value> values);

// A node's results, of which it may use only the first few.
struct Outputs {
  Outputs(Tensor only) : values{only} {}
  Outputs(Value only) : values{std::move(only)} {}
  Outputs(const Tensors& all) : values(all.begin(), all.end()) {}
  Outputs(Values all) : values(std::move(all)) {}
  Tensors tensors() const { return TensorsOf(values); }

  Values values;
};

using Result = absl::StatusOr<Outputs>;

// In a function, the value may be an attribute of the call, which has another name.
struct NamedAttribute {
  llvm::StringRef name;
  const onnx_schema::AttributeProto* value;
};
using NamedAttributes = std::vector<NamedAttribute>;

// Null if none has that name.
const onnx_schema::AttributeProto* FindAttribute(const NamedAttributes& all, llvm::StringRef name);

// The node has been validated against its row of the op table.
class Node {
 public:
  Node(GraphImporter& importer, const onnx_schema::NodeProto& proto, Values inputs,
       NamedAttributes attributes);

  // For importing a part of this node as another op.
  Node With(const Tensors& inputs, NamedAttributes attributes) const {
    return {importer_, proto_, Values(inputs.begin(), inputs.end()), std::move(attributes)};
  }

  GraphImporter& importer() const { return importer_; }
  Builder& builder() const;
  int64_t opset() const;
  const std::string& origin() const { return origin_; }

  const Values& values() const { return values_; }
  Value value(size_t i) const { return i < values_.size() ? values_[i] : Value(); }
  // A sequence, or an optional input that is left out, is null.
  const Tensors& inputs() const { return inputs_; }
  Tensor input(size_t i) const { return i < inputs_.size() ? inputs_[i] : Tensor(); }
  int64_t output_count() const;

  const NamedAttributes& attributes() const { return attributes_; }
  // Null if the node does not have it.
  const onnx_schema::AttributeProto* Attribute(llvm::StringRef name) const {
    return FindAttribute(attributes_, name);
  }
  bool Has(llvm::StringRef name) const { return Attribute(name) != nullptr; }
  int64_t Int(llvm::StringRef name, int64_t fallback = 0) const;
  bool Flag(llvm::StringRef name, bool fallback = false) const { return Int(name, fallback) != 0; }
  float Float(llvm::StringRef name, float fallback = 0) const;
  std::string String(llvm::StringRef name, const char* fallback = "") const;
  std::vector<int64_t> Ints(llvm::StringRef name) const;
  std::vector<double> Floats(llvm::StringRef name) const;
  // An integer that must be from `least` to `most`.
  absl::StatusOr<int64_t> IntWithin(const char* name, int64_t fallback, int64_t least,
                                    int64_t most = INT64_MAX) const;
  // A string that must be one of `choices`, of which the first is the default.
  absl::StatusOr<std::string> Choice(llvm::StringRef name,
                                     llvm::ArrayRef<llvm::StringRef> choices) const;
  absl::StatusOr<DType> Dtype(llvm::StringRef name, DType fallback = DType::kF32) const;
  absl::StatusOr<DType> FloatDtype(llvm::StringRef name, DType fallback = DType::kF32) const;

  // The parts continue a sentence that begins with the node's origin.
  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return absl::InvalidArgumentError(absl::StrCat(origin_, " ", parts...));
  }

  // Requires that an input has so many elements.
  absl::Status ExpectCount(size_t input, Expr count) const;
  // Tests the rank of an input, if it is given.
  absl::Status ExpectRank(size_t input, int64_t min, int64_t max = INT64_MAX) const;
  // Requires the rank and the sizes of an input, if it is given. A null size may be any.
  absl::Status ExpectDims(size_t input, llvm::ArrayRef<Expr> dims) const;

  // Negative axes count from the end. A list must not name one twice.
  absl::StatusOr<int64_t> Axis(int64_t axis, int64_t rank) const;
  absl::StatusOr<Axes> AxisList(const std::vector<int64_t>& axes, int64_t rank) const;
  // The same in rising order, for an op that lets an axis repeat.
  absl::StatusOr<Axes> AxisSet(const std::vector<int64_t>& axes, int64_t rank) const;

  // An input of one element, with rank 0. It is null if the input is left out.
  absl::StatusOr<Tensor> ScalarInput(size_t input) const;
  absl::StatusOr<Tensor> ScalarOr(size_t i, DType dtype, double fallback) const {
    return input(i) ? ScalarInput(i) : Scalar(builder(), dtype, fallback);
  }

  // The element of such an integer or bool input, or `fallback` if it is left out.
  absl::StatusOr<Expr> ScalarValue(size_t input, Expr fallback = {}) const;
  // The elements of an integer input of rank 0 or 1; those that are data are bound to symbols.
  // If `length` is given, that many are required.
  absl::StatusOr<Dims> List(size_t input, std::optional<int64_t> length = {}) const;

  // The same for an input with an element for each axis of the result.
  absl::StatusOr<Dims> Shape(size_t input) const;

  // The axes in an integer input. Those that are data are settled for this version of the model. If
  // the input is left out, those of the attribute that older opsets have in its place, or else
  // none.
  absl::StatusOr<std::vector<int64_t>> GivenAxes(size_t input, llvm::StringRef attribute) const;

 private:
  GraphImporter& importer_;
  const onnx_schema::NodeProto& proto_;
  Values values_;
  Tensors inputs_;
  NamedAttributes attributes_;
  std::string origin_;
};

// Such as "node '/Add_1' (Add)". A node without a name goes by its first output.
std::string NodeOrigin(const onnx_schema::NodeProto& node);

// Such as "f32[batch, 3]".
std::string TypeToString(ir::TensorType type);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_GRAPH_NODE_H_
