#include "tests/compiler/onnx/model_text.h"

#include <string>

#include "compiler/onnx/file/tensor_data.h"
#include "llvm/ADT/StringExtras.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {
namespace {

using onnx_schema::AttributeProto;
using onnx_schema::GraphProto;

// Commas count as spaces.
class Parser {
 public:
  explicit Parser(llvm::StringRef text) : rest_(text) {}

  bool AtEnd() { return Skip().empty(); }

  void Graph(GraphProto& graph) {
    for (Expect("("); !Accept(")");) Input(graph);
    for (Expect("{"); !Accept("}");) Node(graph);
    for (Expect("("); !Accept(")");) graph.add_output()->set_name(Word());
  }

  reference::Array Array() {
    const ir::DType dtype = *ir::symbolizeDType(Word());
    reference::Array array(dtype, Integers());
    Expect("{");
    for (int64_t i = 0; i < array.size(); ++i) {
      if (ir::IsFloat(dtype)) {
        array.SetFloat(i, std::stod(Word()));
      } else {
        array.SetInteger(i, std::stoll(Word()));
      }
    }
    Expect("}");
    return array;
  }

 private:
  llvm::StringRef& Skip() { return rest_ = rest_.ltrim(" \n,"); }
  bool Accept(llvm::StringRef token) { return Skip().consume_front(token); }
  void Expect(llvm::StringRef token) { PLIANT_CHECK(Accept(token)); }

  llvm::StringRef PeekWord() {
    return Skip().take_while(
        [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_-.?").contains(c); });
  }

  std::string Word() {
    const llvm::StringRef word = PeekWord();
    PLIANT_CHECK(!word.empty());
    Expect(word);
    return word.str();
  }

  bool AtArray() { return ir::symbolizeDType(PeekWord()).has_value(); }

  std::vector<int64_t> Integers() {
    std::vector<int64_t> values;
    for (Expect("["); !Accept("]");) values.push_back(std::stoll(Word()));
    return values;
  }

  void Tensor(const std::string& name, onnx_schema::TensorProto& tensor) {
    const reference::Array array = Array();
    tensor.set_name(name);
    tensor.set_data_type(static_cast<int>(array.dtype()));
    for (int64_t dim : array.dims()) tensor.add_dims(dim);
    const std::string bytes = array.bytes().str();
    tensor.set_raw_data(ir::IsNibble(array.dtype()) ? PackNibbles(bytes) : bytes);
  }

  void Input(GraphProto& graph) {
    onnx_schema::ValueInfoProto& input = *graph.add_input();
    input.set_name(Word());
    if (!Accept(":")) return;
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(*ir::symbolizeDType(Word())));
    auto& shape = *type.mutable_shape();
    for (Expect("["); !Accept("]");) {
      const std::string dim = Word();
      if (int64_t value = 0; llvm::to_integer(dim, value)) {
        shape.add_dim()->set_dim_value(value);
      } else {
        shape.add_dim()->set_dim_param(dim);
      }
    }
    if (Accept("=")) Tensor(input.name(), *graph.add_initializer());
  }

  void Node(GraphProto& graph) {
    onnx_schema::NodeProto& node = *graph.add_node();
    while (!Accept("=")) node.add_output(Word());
    const std::string name = Word();
    const size_t dot = name.rfind('.');
    node.set_op_type(name.substr(dot + 1));
    if (dot != std::string::npos) node.set_domain(name.substr(0, dot));
    if (Accept("<")) {
      while (!Accept(">")) Attribute(*node.add_attribute());
    }
    for (Expect("("); !Accept(")");) {
      if (AtArray()) {
        node.add_input("constant" + std::to_string(constants_++));
        Tensor(*node.input().rbegin(), *graph.add_initializer());
      } else {
        node.add_input(Accept("_") ? "" : Word());
      }
    }
  }

  void Attribute(AttributeProto& attribute) {
    attribute.set_name(Word());
    Expect("=");
    if (Accept("@")) {
      attribute.set_ref_attr_name(Word());
    } else if (Skip().starts_with("(")) {
      attribute.set_type(AttributeProto::GRAPH);
      Graph(*attribute.mutable_g());
    } else if (Skip().starts_with("[")) {
      attribute.set_type(AttributeProto::INTS);
      for (int64_t value : Integers()) attribute.add_ints(value);
    } else if (Accept("'")) {
      attribute.set_type(AttributeProto::STRING);
      attribute.set_s(rest_.split('\'').first.str());
      rest_ = rest_.split('\'').second;
    } else if (AtArray()) {
      attribute.set_type(AttributeProto::TENSOR);
      Tensor("", *attribute.mutable_t());
    } else if (PeekWord().contains('.')) {
      attribute.set_type(AttributeProto::FLOAT);
      attribute.set_f(std::stof(Word()));
    } else {
      attribute.set_type(AttributeProto::INT);
      attribute.set_i(std::stoll(Word()));
    }
  }

  llvm::StringRef rest_;
  int constants_ = 0;
};

}  // namespace

onnx_schema::ModelProto ParseModel(llvm::StringRef text, int opset) {
  onnx_schema::ModelProto model;
  model.set_ir_version(onnx_schema::IR_VERSION);
  model.add_opset_import()->set_version(opset);
  Parser parser(text);
  parser.Graph(*model.mutable_graph());
  PLIANT_CHECK(parser.AtEnd());
  return model;
}

std::vector<reference::Array> ParseArrays(llvm::StringRef text) {
  std::vector<reference::Array> arrays;
  for (Parser parser(text); !parser.AtEnd();) arrays.push_back(parser.Array());
  return arrays;
}

}  // namespace pliant::onnx
