#include "compiler/onnx/graph/custom_operators.h"

#include "absl/strings/str_format.h"
#include "compiler/kernels/front_end.h"
#include "compiler/onnx/onnx.pb.h"
#include "ir/kernels/ops.h"
#include "llvm/Support/JSON.h"

namespace pliant::onnx {
namespace {

namespace json = llvm::json;
using onnx_schema::AttributeProto;

std::string AsUnicode(llvm::StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

json::Value Describe(int64_t number) { return json::Object{{"i", number}}; }
json::Value Describe(float number) { return json::Object{{"f", absl::StrFormat("%a", number)}}; }
json::Value Describe(const std::string& text) { return json::Object{{"s", AsUnicode(text)}}; }

template <typename Items>
json::Value DescribeAll(const Items& items) {
  json::Array list;
  for (const auto& item : items) list.push_back(Describe(item));
  return list;
}

absl::StatusOr<json::Value> Describe(const NamedAttribute& named, const Node& node) {
  const AttributeProto& attribute = *named.value;
  switch (attribute.type()) {
    case AttributeProto::INT:
      return Describe(attribute.i());
    case AttributeProto::FLOAT:
      return Describe(attribute.f());
    case AttributeProto::STRING:
      return Describe(attribute.s());
    case AttributeProto::INTS:
      return DescribeAll(attribute.ints());
    case AttributeProto::FLOATS:
      return DescribeAll(attribute.floats());
    case AttributeProto::STRINGS:
      return DescribeAll(attribute.strings());
    default:
      return node.Error("has the attribute '", named.name.str(),
                        "', but a custom operator takes only numbers, strings and lists of them");
  }
}

json::Value Describe(Tensor input, Dims& named) {
  if (!input) return nullptr;
  json::Array dims;
  for (const Expr dim : input.dims()) {
    if (!dim.constant() && !llvm::is_contained(named, dim)) named.push_back(dim);
    dims.push_back(dim.constant() ? json::Value(*dim.constant())
                                  : absl::StrCat("d", llvm::find(named, dim) - named.begin()));
  }
  return json::Object{{"dtype", ir::stringifyDType(input.dtype())}, {"dims", std::move(dims)}};
}

absl::StatusOr<std::string> QuestionFor(const std::string& name, const Node& node) {
  Dims named;
  json::Array inputs;
  for (const Value& input : node.values()) {
    if (input.sequence) return node.Error("is given a sequence, which no kernel takes");
    inputs.push_back(Describe(input.tensor, named));
  }
  json::Object attributes;
  for (const NamedAttribute& attribute : node.attributes()) {
    PLIANT_ASSIGN_OR_RETURN(json::Value value, Describe(attribute, node));
    if (!attributes.try_emplace(AsUnicode(attribute.name), std::move(value)).second)
      return node.Error("has the attribute '", attribute.name.str(), "' twice");
  }
  std::string question;
  llvm::raw_string_ostream(question)
      << json::Value(json::Object{{"operator", name},
                                  {"outputs", node.output_count()},
                                  {"inputs", std::move(inputs)},
                                  {"attributes", std::move(attributes)}});
  return question;
}

// Emits the ops of a definition for one node.
class Inliner {
 public:
  Inliner(ir::ModelOp definition, const Node& node) : builder_(node.builder()) {
    const auto given = llvm::make_filter_range(node.inputs(), [](Tensor x) { return bool{x}; });
    for (auto [argument, input] : llvm::zip(definition.getBody()->getArguments(), given)) {
      values_[argument] = input;
      for (auto [name, dim] : llvm::zip_equal(ir::DimsOf(argument), input.dims())) {
        if (!name.constant()) dims_[name] = dim;
      }
    }
  }

  Tensors Run(mlir::Block& body) {
    for (mlir::Operation& op : body.without_terminator()) {
      if (auto check = mlir::dyn_cast<ir::CheckOp>(op)) {
        builder_.Require(Actual(check.getCondition())[0], check.getMessage(),
                         Actual(check.getValues()));
      } else if (auto launch = mlir::dyn_cast<ir::pk::LaunchOp>(op)) {
        AddLaunch(launch);
      } else {
        values_[op.getResult(0)] = Arrange(&op);
      }
    }
    return OperandsOf(body.getTerminator());
  }

 private:
  Dims Actual(llvm::ArrayRef<Expr> exprs) const {
    Dims actual;
    for (const Expr expr : exprs)
      actual.push_back(builder_.Simplify(shape::Substitute(expr, dims_)));
    return actual;
  }

  Tensors OperandsOf(mlir::Operation* op) const {
    Tensors operands;
    for (const mlir::Value operand : op->getOperands())
      operands.push_back(Refresh(values_.at(operand)));
    return operands;
  }

  // Beside its launches, a definition has only constants, reshapes and broadcasts.
  Tensor Arrange(mlir::Operation* op) {
    const Dims dims = Actual(ir::DimsOf(op->getResult(0)));
    if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op))
      return builder_.Emit<ir::ConstantOp>(constant.getType(), constant.getData());
    const Tensor input = OperandsOf(op)[0];
    return mlir::isa<ir::ReshapeOp>(op) ? Reshape(input, dims) : BroadcastTo(input, dims);
  }

  void AddLaunch(ir::pk::LaunchOp launch) {
    llvm::SmallVector<mlir::Type> types;
    for (const mlir::Value result : launch.getResults()) {
      // This makes sure that such a tensor can exist.
      types.push_back(Zeros(builder_, ir::DTypeOf(result), Actual(ir::DimsOf(result))).type());
    }
    const auto inputs = ValuesOf(OperandsOf(launch));
    auto copy =
        builder_.Create<ir::pk::LaunchOp>(types, launch.getKernel(), Actual(launch.getGrid()),
                                          Actual(launch.getScalars()), launch.getUpdates(), inputs);
    for (auto [from, to] : llvm::zip_equal(launch.getResults(), copy.getResults()))
      values_[from] = Tensor(builder_, to);
  }

  Builder& builder_;
  shape::Substitution dims_;
  llvm::DenseMap<mlir::Value, Tensor> values_;
};

}  // namespace

absl::StatusOr<ir::ModelOp> CustomImporter::Ask(const std::string& question, const Node& node) {
  mlir::OwningOpRef<mlir::ModuleOp>& definition = definitions_[question];
  if (definition) return *definition->getOps<ir::ModelOp>().begin();
  if (operators_.define && !operators_.answers.contains(question))
    operators_.answers.emplace(question, operators_.define(question));
  const auto answer = operators_.answers.find(question);
  if (answer == operators_.answers.end())
    return node.Error("has changed while the model was being loaded; load it again");
  if (!answer->second.ok()) return node.Error(answer->second.status().message());

  PLIANT_ASSIGN_OR_RETURN(definition, kernels::ReadIr(*node.builder().context(), *answer->second));
  llvm::DenseMap<mlir::Operation*, mlir::StringAttr> names;
  for (ir::pk::KernelOp kernel : definition->getOps<ir::pk::KernelOp>())
    names[kernel] = kernels_.insert(kernel.clone());
  definition->walk([&](ir::pk::LaunchOp launch) {
    launch.setKernel(names.at(ir::pk::KernelOf(launch)).getValue());
  });
  return *definition->getOps<ir::ModelOp>().begin();
}

Result CustomImporter::Import(const std::string& name, const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const std::string question, QuestionFor(name, node));
  PLIANT_ASSIGN_OR_RETURN(ir::ModelOp definition, Ask(question, node));
  return Outputs(Inliner(definition, node).Run(*definition.getBody()));
}

}  // namespace pliant::onnx
