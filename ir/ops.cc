// Builders and text forms of the ops. Their verifiers are in verify.cc.
#include "ir/ops.h"

#include "ir/data.h"

#define GET_OP_CLASSES
#include "ir/ops.cc.inc"

namespace pliant::ir {

using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::ParseResult;

void PliantDialect::initialize() {
  registerTypesAndAttributes();
  addOperations<
#define GET_OP_LIST
#include "ir/ops.cc.inc"  // NOLINT(readability-duplicate-include): another part of it
      >();
}

void ConstantOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, DataAttr data,
                       llvm::ArrayRef<int64_t> dims) {
  shape::Dims exprs;
  for (int64_t dim : dims) exprs.push_back(ExprsOf(builder.getContext()).Constant(dim));
  build(builder, state, TensorType::get(builder.getContext(), data.getDtype(), exprs), data);
}

void DimOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, shape::Expr value) {
  build(builder, state, TensorType::get(builder.getContext(), DType::kI64, {}), value);
}

void MapOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, MapKind kind,
                  mlir::ValueRange inputs) {
  TensorType type = TypeOf(inputs.back());
  if (llvm::is_contained({MapKind::kEq, MapKind::kLt, MapKind::kLe}, kind)) {
    type = type.withDtype(DType::kBool);
  }
  build(builder, state, type, kind, inputs);
}

void TransposeOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, mlir::Value input,
                        llvm::ArrayRef<int64_t> permutation) {
  shape::Dims dims;
  for (int64_t axis : permutation) dims.push_back(DimsOf(input)[axis]);
  build(builder, state, TypeOf(input).withDims(dims), input, permutation);
}

void ReduceOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, ReduceKind kind,
                     mlir::Value input, llvm::ArrayRef<int64_t> axes) {
  shape::Dims dims = DimsOf(input);
  for (int64_t axis : axes) dims[axis] = ExprsOf(builder.getContext()).Constant(1);
  build(builder, state, TypeOf(input).withDims(dims), kind, input, axes);
}

void MatmulOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, mlir::Value lhs,
                     mlir::Value rhs, Precision precision) {
  shape::Dims dims = DimsOf(lhs);
  dims.back() = DimsOf(rhs).back();
  const DType sums = IsFloat(DTypeOf(lhs)) ? DType::kF32 : DType::kI32;
  build(builder, state, TensorType::get(builder.getContext(), sums, dims), lhs, rhs,
        mlir::ValueRange(), /*packed=*/false, precision);
}

bool LoopOp::Concatenates(mlir::OpResult result) {
  const mlir::Value part = getBody()->getTerminator()->getOperand(result.getResultNumber());
  return result.getResultNumber() >= getInits().size() &&
         TypeOf(result).rank() == TypeOf(part).rank() &&
         !llvm::is_contained(getSymbols(), TypeOf(result).dim(0));
}

// `pl.model(%x "x": !pl.tensor<f32[n]>) -> ["y"] { ... }`. An input whose declared type is not its
// argument's has `declared TYPE` after it.
void ModelOp::print(OpAsmPrinter& printer) {
  printer << '(';
  llvm::interleaveComma(getBody()->getArguments(), printer, [&](mlir::BlockArgument input) {
    printer << input << ' ' << getInputNames()[input.getArgNumber()] << ": " << input.getType();
    const mlir::Type declared =
        mlir::cast<mlir::TypeAttr>(getInputTypes()[input.getArgNumber()]).getValue();
    if (declared != input.getType()) printer << " declared " << declared;
  });
  printer << ") -> " << getOutputNames();
  printer.printOptionalAttrDictWithKeyword(
      (*this)->getAttrs(),
      {getInputNamesAttrName(), getInputTypesAttrName(), getOutputNamesAttrName()});
  printer << ' ';
  printer.printRegion(getBodyRegion(), /*printEntryBlockArgs=*/false);
}

ParseResult ModelOp::parse(OpAsmParser& parser, mlir::OperationState& result) {
  llvm::SmallVector<OpAsmParser::Argument> inputs;
  llvm::SmallVector<mlir::Attribute> names;
  llvm::SmallVector<mlir::Type> types;
  const auto parse_input = [&]() -> ParseResult {
    OpAsmParser::Argument& input = inputs.emplace_back();
    std::string name;
    if (parser.parseArgument(input) || parser.parseString(&name) ||
        parser.parseColonType(input.type)) {
      return mlir::failure();
    }
    names.push_back(parser.getBuilder().getStringAttr(name));
    types.push_back(input.type);
    if (mlir::failed(parser.parseOptionalKeyword("declared"))) return mlir::success();
    return parser.parseType(types.back());
  };
  mlir::ArrayAttr outputs;
  if (parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, parse_input) ||
      parser.parseArrow() || parser.parseAttribute(outputs) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes)) {
    return mlir::failure();
  }
  result.addAttribute(getInputNamesAttrName(result.name), parser.getBuilder().getArrayAttr(names));
  result.addAttribute(getInputTypesAttrName(result.name),
                      parser.getBuilder().getTypeArrayAttr(types));
  result.addAttribute(getOutputNamesAttrName(result.name), outputs);
  return parser.parseRegion(*result.addRegion(), inputs);
}

DataAttr SplatOf(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (mlir::isa_and_nonnull<BroadcastOp, ReshapeOp>(op)) op = op->getOperand(0).getDefiningOp();
  auto constant = mlir::dyn_cast_or_null<ConstantOp>(op);
  if (!constant || constant.getPacked() || ElementCount(constant.getData()) != 1) return {};
  return constant.getData();
}

mlir::Location OriginLocation(mlir::MLIRContext* context, llvm::StringRef origin) {
  return mlir::NameLoc::get(mlir::StringAttr::get(context, origin));
}

std::string OriginOf(mlir::Operation* op) {
  if (auto name = op->getLoc()->findInstanceOf<mlir::NameLoc>()) return name.getName().str();
  return "op " + op->getName().getStringRef().str();
}

}  // namespace pliant::ir
