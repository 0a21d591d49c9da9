#include "compiler/onnx/node.h"

#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/tensor_data.h"

namespace pliant::onnx {

std::string NodeOrigin(const onnx_schema::NodeProto& node) {
  const std::string& name =
      node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
  return absl::StrCat("node '", name, "' (", node.op_type(), ")");
}

std::string TypeToString(ir::TensorType type) {
  return ir::stringifyDType(type.getDtype()).str() + DimsToString(type.getDims());
}

Node::Node(GraphImporter& importer, const onnx_schema::NodeProto& proto, Tensors inputs,
           NamedAttributes attributes)
    : importer_(importer),
      proto_(proto),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      origin_(importer.builder().origin()) {}

Builder& Node::builder() const { return importer_.builder(); }
int64_t Node::opset() const { return importer_.opset(); }
int64_t Node::output_count() const { return proto_.output_size(); }

const onnx_schema::AttributeProto* Node::Attribute(llvm::StringRef name) const {
  for (const NamedAttribute& attribute : attributes_) {
    if (attribute.name == name) return attribute.value;
  }
  return nullptr;
}

int64_t Node::Int(llvm::StringRef name, int64_t fallback) const {
  return Has(name) ? Attribute(name)->i() : fallback;
}

float Node::Float(llvm::StringRef name, float fallback) const {
  return Has(name) ? Attribute(name)->f() : fallback;
}

std::string Node::String(llvm::StringRef name, const char* fallback) const {
  return Has(name) ? Attribute(name)->s() : fallback;
}

std::vector<int64_t> Node::Ints(llvm::StringRef name) const {
  if (!Has(name)) return {};
  return {Attribute(name)->ints().begin(), Attribute(name)->ints().end()};
}

absl::StatusOr<DType> Node::Dtype(llvm::StringRef name, DType fallback) const {
  if (!Has(name)) return fallback;
  const absl::Status status = ElementSize(Int(name)).status();
  if (status.ok()) return static_cast<DType>(Int(name));
  return Error("cannot be imported: its attribute '", name.str(), "' ", status.message());
}

absl::Status Node::ExpectRank(size_t input, int64_t min, int64_t max) const {
  const int64_t rank = inputs_[input].rank();
  if (rank >= min && rank <= max) return absl::OkStatus();
  const std::string more = max == INT64_MAX ? " or more" : absl::StrCat(" to ", max);
  return Error("needs rank ", min, min == max ? "" : more, " for its input '", proto_.input(input),
               "', which is ", TypeToString(inputs_[input].type()));
}

absl::Status Node::ExpectDims(size_t i, llvm::ArrayRef<Expr> dims) const {
  const Tensor x = input(i);
  if (!x) return absl::OkStatus();
  PLIANT_RETURN_IF_ERROR(ExpectRank(i, dims.size(), dims.size()));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!dims[axis]) continue;
    builder().Require(shape::Equal(x.dim(axis), dims[axis]),
                      "needs size {1} on axis {2} of its input {3}, but has {0}",
                      {x.dim(axis), dims[axis], builder().Int(axis), builder().Int(i)});
  }
  return builder().contradiction() ? builder().contradiction()->status : absl::OkStatus();
}

absl::StatusOr<int64_t> Node::Axis(int64_t axis, int64_t rank) const {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  return Error("has axis ", axis, ", which is out of range for rank ", rank);
}

absl::StatusOr<Axes> Node::AxisList(const std::vector<int64_t>& axes, int64_t rank) const {
  Axes normalized;
  for (int64_t given : axes) {
    PLIANT_ASSIGN_OR_RETURN(const int64_t axis, Axis(given, rank));
    if (llvm::is_contained(normalized, axis)) return Error("names axis ", axis, " twice");
    normalized.push_back(axis);
  }
  return normalized;
}

absl::StatusOr<Tensor> Node::ScalarInput(size_t input) const {
  const Expr count = Product(builder(), inputs_[input].dims());
  builder().Require(shape::Equal(count, 1), "needs one element in its input {1}, but has {0}",
                    {count, builder().Int(input)});
  if (builder().contradiction()) return builder().contradiction()->status;
  return Reshape(inputs_[input], {});
}

absl::StatusOr<Dims> Node::List(size_t input, std::optional<int64_t> length) const {
  PLIANT_RETURN_IF_ERROR(ExpectRank(input, 0, 1));
  const Expr count = Product(builder(), inputs_[input].dims());
  if (length) {
    builder().Require(shape::Equal(count, *length),
                      "needs {1} elements in its input {2}, but has {0}",
                      {count, builder().Int(*length), builder().Int(input)});
  } else {
    length = count.constant();
  }
  if (builder().contradiction()) return builder().contradiction()->status;
  if (!length || *length > kMaxListLength) {
    return Error("has ", count.ToString(), " elements in its input '", proto_.input(input),
                 "'; ranks must be static, so that must be a small number known at compile time");
  }
  const Tensor list = inputs_[input];
  return builder().BindElements(
      (list.type().staticDims() ? list : Reshape(list, builder().Int(*length))).value());
}

absl::StatusOr<Dims> Node::Shape(size_t input) const {
  PLIANT_ASSIGN_OR_RETURN(Dims dims, List(input));
  if (dims.size() <= kMaxRank) return dims;
  return Error("gives rank ", dims.size(), ", but Pliant allows at most ", kMaxRank);
}

absl::StatusOr<std::vector<int64_t>> Node::Constants(size_t i, llvm::StringRef attribute) const {
  if (!input(i)) return Ints(attribute);
  PLIANT_ASSIGN_OR_RETURN(const Dims elements, List(i));
  std::vector<int64_t> values;
  for (Expr element : elements) {
    if (!element.constant()) {
      return Error("needs its input '", proto_.input(i), "' to be known at compile time; make it ",
                   "a constant, or pass --freeze-initializers if it is an input with a default");
    }
    values.push_back(*element.constant());
  }
  return values;
}

}  // namespace pliant::onnx
