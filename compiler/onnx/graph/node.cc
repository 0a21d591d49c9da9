#include "compiler/onnx/graph/node.h"

#include "absl/strings/str_join.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::onnx {

std::string NodeOrigin(const onnx_schema::NodeProto& node) {
  const std::string& name =
      node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
  return absl::StrCat("node '", name, "' (", node.op_type(), ")");
}

std::string TypeToString(ir::TensorType type) {
  const auto print = [](std::string* text, Expr dim) { text->append(dim.ToString()); };
  return absl::StrCat(ir::stringifyDType(type.getDtype()).str(), "[",
                      absl::StrJoin(type.getDims(), ", ", print), "]");
}

Tensors TensorsOf(llvm::ArrayRef<Value> values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.tensor);
  return tensors;
}

Node::Node(GraphImporter& importer, const onnx_schema::NodeProto& proto, Values inputs,
           NamedAttributes attributes)
    : importer_(importer),
      proto_(proto),
      values_(std::move(inputs)),
      inputs_(TensorsOf(values_)),
      attributes_(std::move(attributes)),
      origin_(importer.builder().origin()) {}

Builder& Node::builder() const { return importer_.builder(); }
int64_t Node::opset() const { return importer_.opset(); }
int64_t Node::output_count() const { return proto_.output_size(); }

const onnx_schema::AttributeProto* FindAttribute(const NamedAttributes& all, llvm::StringRef name) {
  for (const NamedAttribute& attribute : all) {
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

std::vector<double> Node::Floats(llvm::StringRef name) const {
  if (!Has(name)) return {};
  return {Attribute(name)->floats().begin(), Attribute(name)->floats().end()};
}

absl::StatusOr<int64_t> Node::IntWithin(const char* name, int64_t fallback, int64_t least,
                                        int64_t most) const {
  const int64_t value = Int(name, fallback);
  if (value >= least && value <= most) return value;
  return Error("has ", name, " = ", value, ", which must be ",
               most == INT64_MAX ? absl::StrCat("at least ", least)
                                 : absl::StrCat("from ", least, " to ", most));
}

absl::StatusOr<std::string> Node::Choice(llvm::StringRef name,
                                         llvm::ArrayRef<llvm::StringRef> choices) const {
  std::string choice = Has(name) ? String(name) : choices.front().str();
  if (llvm::is_contained(choices, choice)) return choice;
  return Error("has ", name.str(), " = '", choice, "', which is none of ",
               llvm::join(choices, ", "));
}

absl::StatusOr<DType> Node::Dtype(llvm::StringRef name, DType fallback) const {
  if (!Has(name)) return fallback;
  const absl::Status status = ElementSize(Int(name)).status();
  if (status.ok()) return static_cast<DType>(Int(name));
  return Error("cannot be imported: its attribute '", name.str(), "' ", status.message());
}

absl::StatusOr<DType> Node::FloatDtype(llvm::StringRef name, DType fallback) const {
  absl::StatusOr<DType> dtype = Dtype(name, fallback);
  return !dtype.ok() || ir::IsFloat(*dtype) ? dtype : Error("needs a float as its ", name.str());
}

absl::Status Node::ExpectCount(size_t input, Expr count) const {
  const Expr given = Product(builder(), inputs_[input].dims());
  builder().RequireEqual(given, count, "needs {1} elements in its input {2}, but has {0}",
                         builder().Int(input));
  return builder().status();
}

absl::Status Node::ExpectRank(size_t input, int64_t min, int64_t max) const {
  const int64_t rank = this->input(input) ? inputs_[input].rank() : min;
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
    builder().RequireEqual(x.dim(axis), dims[axis],
                           "needs size {1} on axis {2} of its input {3}, but has {0}",
                           {builder().Int(axis), builder().Int(i)});
  }
  return builder().status();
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

absl::StatusOr<Axes> Node::AxisSet(const std::vector<int64_t>& axes, int64_t rank) const {
  Axes normalized;
  for (int64_t given : axes) {
    PLIANT_ASSIGN_OR_RETURN(normalized.emplace_back(), Axis(given, rank));
  }
  llvm::sort(normalized);
  normalized.erase(llvm::unique(normalized), normalized.end());
  return normalized;
}

absl::StatusOr<Tensor> Node::ScalarInput(size_t input) const {
  if (!this->input(input)) return Tensor();
  const Expr count = Product(builder(), inputs_[input].dims());
  builder().Require(shape::Equal(count, 1), "needs one element in its input {1}, but has {0}",
                    {count, builder().Int(input)});
  PLIANT_RETURN_IF_ERROR(builder().status());
  return Reshape(inputs_[input], {});
}

absl::StatusOr<Expr> Node::ScalarValue(size_t input, Expr fallback) const {
  PLIANT_ASSIGN_OR_RETURN(const Tensor scalar, ScalarInput(input));
  return scalar ? ValueOf(scalar) : fallback;
}

absl::StatusOr<Dims> Node::List(size_t input, std::optional<int64_t> length) const {
  PLIANT_RETURN_IF_ERROR(ExpectRank(input, 0, 1));
  const Expr count = Product(builder(), inputs_[input].dims());
  if (length) {
    PLIANT_RETURN_IF_ERROR(ExpectCount(input, builder().Int(*length)));
  } else {
    // The length decides a rank, or goes with some of its axes.
    if (!count.constant()) {
      builder().Require(shape::LessEqual(count, 2 * kMaxRank),
                        "has {0} elements in its input {1}, which is more than any rank allows",
                        {count, builder().Int(input)});
    }
    length = builder().Settle(llvm::ArrayRef(count), {{1, 2, 3, 4}},
                              absl::StrCat("the length of its input ", input))[0];
  }
  PLIANT_RETURN_IF_ERROR(builder().status());
  if (*length > kMaxListLength) {
    return Error("has ", *length, " elements in its input '", proto_.input(input),
                 "', but Pliant allows at most ", kMaxListLength);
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

absl::StatusOr<std::vector<int64_t>> Node::GivenAxes(size_t i, llvm::StringRef attribute) const {
  if (!input(i)) return Ints(attribute);
  PLIANT_ASSIGN_OR_RETURN(const Dims elements, List(i));
  std::vector<std::vector<int64_t>> guesses;
  for (Expr axis : elements) {
    const int64_t next = std::ssize(guesses);
    guesses.push_back({next, next + 1, next + 2, next + 3});
    if (axis.constant()) continue;
    builder().Require(shape::And(shape::LessEqual(-kMaxRank, axis), shape::Less(axis, kMaxRank)),
                      "has axis {0}, which is out of range", axis);
  }
  std::vector<int64_t> axes = builder().Settle(elements, guesses, "its axes");
  PLIANT_RETURN_IF_ERROR(builder().status());
  return axes;
}

}  // namespace pliant::onnx
