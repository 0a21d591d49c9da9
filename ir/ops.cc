// What all ops share. Each primitive's own methods are in ir/primitives.
#include "ir/ops.h"

#include "ir/data.h"

#define GET_OP_CLASSES
#include "ir/ops.cc.inc"

namespace pliant::ir {

#include "ir/interfaces.cc.inc"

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

mlir::Operation* PliantDialect::materializeConstant(mlir::OpBuilder& builder, mlir::Attribute value,
                                                    mlir::Type type, mlir::Location loc) {
  return ConstantOp::create(builder, loc, type, mlir::cast<DataAttr>(value));
}

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor /*adaptor*/) { return getData(); }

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

TensorType WithDTypeOfInput(mlir::Operation* op) {
  const TensorType type = TypeOf(op->getResult(0));
  return IsSource(op) ? type : type.withDtype(DTypeOf(op->getOperand(0)));
}

shape::Expr ArithmeticOnInput(mlir::Operation* op) {
  return IsPointwise(op) || IsScheduled(op) ? TypeOf(op->getOperand(0)).elementCount()
                                            : ExprsOf(op->getContext()).Constant(0);
}

bool MayFault(mlir::Operation* op) {
  auto primitive = mlir::dyn_cast<Primitive>(op);
  return primitive && !primitive.FaultMessage().empty();
}

void ReplaceExprs(Primitive op, llvm::function_ref<shape::Expr(shape::Expr)> replace) {
  for (mlir::StringAttr name : op->getName().getAttributeNames()) {
    if (auto one = op->getAttrOfType<ExprAttr>(name)) {
      op->setAttr(name, ExprAttr::get(op.getContext(), replace(one.getValue())));
    } else if (auto list = op->getAttrOfType<ExprsAttr>(name)) {
      op->setAttr(name,
                  ExprsAttr::get(op.getContext(), llvm::map_to_vector(list.getValue(), replace)));
    }
  }
}

bool UsesSymbols(Primitive op) {
  bool uses = false;
  ReplaceExprs(op, [&](shape::Expr expr) {
    uses |= !expr.constant();
    return expr;
  });
  return uses;
}

MapOp MapOfKind(mlir::Value value, MapKind kind) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getKind() == kind ? map : MapOp();
}

mlir::Value BehindViews(mlir::Value value) {
  while (IsView(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

mlir::Value BehindReshapes(mlir::Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>()) value = reshape.getInput();
  return value;
}

DataAttr SplatOf(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (mlir::isa_and_nonnull<BroadcastOp, ReshapeOp>(op)) op = op->getOperand(0).getDefiningOp();
  auto constant = mlir::dyn_cast_or_null<ConstantOp>(op);
  if (!constant || constant.getPacked() || ElementCount(constant.getData()) != 1) return {};
  return constant.getData();
}

mlir::Value ReshapeTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                      llvm::ArrayRef<shape::Expr> dims) {
  if (DimsOf(value) == dims) return value;
  return ReshapeOp::create(builder, location, TypeOf(value).withDims(dims), value);
}

mlir::Value BroadcastTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                        llvm::ArrayRef<shape::Expr> dims) {
  if (DimsOf(value) == dims) return value;
  return BroadcastOp::create(builder, location, TypeOf(value).withDims(dims), value);
}

mlir::Location OriginLocation(mlir::MLIRContext* context, llvm::StringRef origin) {
  return mlir::NameLoc::get(mlir::StringAttr::get(context, origin));
}

std::string OriginOf(mlir::Operation* op) {
  if (auto name = op->getLoc()->findInstanceOf<mlir::NameLoc>()) return name.getName().str();
  return "op " + op->getName().getStringRef().str();
}

}  // namespace pliant::ir
