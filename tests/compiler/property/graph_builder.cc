#include "tests/compiler/property/graph_builder.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"

namespace pliant::property {
namespace {

using onnx_schema::AttributeProto;
using reference::Array;

constexpr size_t kMostInputs = 3;

// What inputs and random constants hold: quarters up to 2, or integers up to 7.
Value SmallValue(DType dtype, const Dims& dims) {
  if (ir::IsFloat(dtype)) return {.dtype = dtype, .dims = dims, .bound = 2, .grain = 2};
  return {.dtype = dtype, .dims = dims, .bound = dtype == DType::kBool ? 1.0 : 7.0};
}

Value ListType(int64_t length) { return {.dtype = DType::kI64, .dims = {{length}}}; }

void Set(Array& array, int64_t position, double number) {
  if (ir::IsFloat(array.dtype())) return array.SetFloat(position, number);
  array.SetInteger(position, static_cast<int64_t>(number));
}

void Write(const Attribute& attribute, AttributeProto& proto) {
  proto.set_name(attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* list = std::get_if<Ints>(&attribute.value)) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(list->begin(), list->end());
  } else {
    proto.set_type(AttributeProto::GRAPH);
    *proto.mutable_g() = std::get<onnx_schema::GraphProto>(attribute.value);
  }
}

std::string TwoToAByte(const Array& array) {
  std::string bytes(llvm::divideCeil(array.size(), 2), '\0');
  for (int64_t i = 0; i < array.size(); ++i) {
    bytes[i / 2] = static_cast<char>(bytes[i / 2] | (array.IntegerAt(i) & 15) << (i % 2 * 4));
  }
  return bytes;
}

}  // namespace

Array RandomArray(const Value& like, const Ints& dims, Random& random) {
  const Value small = SmallValue(like.dtype, {});
  const double unit = std::exp2(-std::min(like.grain, small.grain));
  const auto most = static_cast<int64_t>(std::min(like.bound, small.bound) / unit);
  const bool has_sign = ir::IsFloat(like.dtype) || ir::IsSignedInteger(like.dtype);
  Array array(like.dtype, dims);
  for (int64_t i = 0; i < array.size(); ++i) {
    Set(array, i, random.Between(has_sign ? -most : 0, most) * unit);
  }
  return array;
}

onnx_schema::TensorProto ToTensor(const Array& array, const std::string& name) {
  onnx_schema::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int>(array.dtype()));
  tensor.set_raw_data(ir::IsNibble(array.dtype()) ? TwoToAByte(array) : array.bytes().str());
  tensor.mutable_dims()->Add(array.dims().begin(), array.dims().end());
  return tensor;
}

Dim GraphBuilder::NewSymbol(Symbol::Kind kind, Dims terms) {
  graph_.symbols.push_back({kind, std::move(terms)});
  return {1, {static_cast<int>(graph_.symbols.size() - 1)}};
}

void GraphBuilder::Christen(Value& value) {
  value.name = absl::StrCat("v", names_++);
  for (const Dim& dim : value.dims) {
    if (dim.factor == 1 && dim.symbols.size() == 1) sources_.emplace(*dim.symbols.begin(), value);
  }
  graph_.tensors.push_back(value);
}

std::optional<Value> GraphBuilder::NewInput(DType dtype, const Dims& dims) {
  const auto is_derived = [&](int id) { return graph_.symbols[id].kind == Symbol::kDerived; };
  if (graph_.inputs.size() == kMostInputs || llvm::any_of(Product(dims).symbols, is_derived)) {
    return std::nullopt;
  }
  Value input = SmallValue(dtype, dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) input.anonymous |= OneIn(8) << axis;
  Christen(input);
  return graph_.inputs.emplace_back(input);
}

Value GraphBuilder::Constant(const Array& array, double bound, int grain) {
  Value value = {absl::StrCat("c", names_++), array.dtype(), {}, bound, grain};
  *graph_.body.add_initializer() = ToTensor(array, value.name);
  for (int64_t size : array.dims()) value.dims.push_back({size});
  return value;
}

Value GraphBuilder::RandomConstant(DType dtype, const Dims& dims) {
  const Value like = SmallValue(dtype, dims);
  Ints sizes;
  for (const Dim& dim : dims) sizes.push_back(dim.factor);
  return Constant(RandomArray(like, sizes, *this), like.bound, like.grain);
}

Value GraphBuilder::Scalar(DType dtype, double number) {
  Array array(dtype, {});
  Set(array, 0, number);
  int grain = 0;
  while (std::isfinite(number) && std::fmod(std::ldexp(number, grain), 1) != 0) ++grain;
  return Constant(array, std::isnan(number) ? 0 : std::abs(number), grain);
}

Value GraphBuilder::List(const Ints& numbers) {
  Array array(DType::kI64, {static_cast<int64_t>(numbers.size())});
  for (auto [i, number] : llvm::enumerate(numbers)) array.SetInteger(i, number);
  return Constant(array, kUnbounded, 0);
}

Value GraphBuilder::ListOfOne(const Dim& dim, const Value& near) {
  if (dim.is_static()) return List({dim.factor});
  const int64_t axis = llvm::find(near.dims, dim) - near.dims.begin();
  if (axis < near.rank()) {
    return Emit("Shape", {near}, ListType(1), {{"start", axis}, {"end", axis + 1}});
  }
  Value product = List({dim.factor});
  for (int symbol : dim.symbols) {
    product = Emit("Mul", {product, ListOfOne({1, {symbol}}, sources_.at(symbol))}, ListType(1));
  }
  return product;
}

Value GraphBuilder::ShapeOf(const Dims& dims, const Value& near) {
  if (dims.empty()) return List({});
  Values parts;
  for (const Dim& dim : dims) parts.push_back(ListOfOne(dim, near));
  return parts.size() == 1 ? parts[0] : Emit("Concat", parts, ListType(dims.size()), {{"axis", 0}});
}

Value GraphBuilder::SizeOf(const Dim& dim, const Value& near) {
  if (dim.is_static()) return Scalar(DType::kI64, dim.factor);
  return Emit("Squeeze", {ListOfOne(dim, near)}, {.dtype = DType::kI64, .bound = kMostElements});
}

Value GraphBuilder::Emit(const std::string& op, const Values& operands, Value result,
                         const Attributes& attributes) {
  return EmitMany(op, operands, {std::move(result)}, attributes).front();
}

Values GraphBuilder::EmitMany(const std::string& op, const Values& operands, Values results,
                              const Attributes& attributes) {
  onnx_schema::NodeProto& node = *graph_.body.add_node();
  const size_t dot = op.rfind('.');
  if (dot != std::string::npos) node.set_domain(op.substr(0, dot));
  node.set_op_type(op.substr(dot + 1));
  for (const Value& operand : operands) node.add_input(operand.name);
  for (Value& result : results) {
    Christen(result);
    node.add_output(result.name);
  }
  node.set_name(results.front().name);
  for (const Attribute& attribute : attributes) Write(attribute, *node.add_attribute());
  return results;
}

Values GraphBuilder::Offered() const {
  Values values = graph_.inputs;
  llvm::append_range(values, graph_.steps);
  return values;
}

onnx_schema::GraphProto GraphBuilder::Subgraph(Values arguments,
                                               llvm::function_ref<Values(const Values&)> body) {
  onnx_schema::GraphProto subgraph;
  subgraph.set_name("body");
  const size_t steps = graph_.steps.size();
  const bool nested = std::exchange(in_subgraph_, true);
  graph_.body.mutable_node()->Swap(subgraph.mutable_node());
  for (Value& argument : arguments) {
    Christen(argument);
    onnx_schema::ValueInfoProto& input = *subgraph.add_input();
    input.set_name(argument.name);
    // ONNX Runtime needs to be told that a loop's counter and condition are scalars.
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(argument.dtype));
    if (argument.rank() == 0) type.mutable_shape();
  }
  for (const Value& result : body(arguments)) {
    subgraph.add_output()->set_name(Emit("Identity", {result}, result).name);
  }
  graph_.body.mutable_node()->Swap(subgraph.mutable_node());
  graph_.steps.resize(steps);
  in_subgraph_ = nested;
  return subgraph;
}

}  // namespace pliant::property
