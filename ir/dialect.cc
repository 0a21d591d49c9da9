#include "ir/dialect.h"

#include <utility>

#include "ir/data.h"
#include "ir/data_files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "shape_analysis/parse.h"

// clang-format off
#include "ir/dialect.cc.inc"
#include "ir/enums.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/types.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/attributes.cc.inc"
// clang-format on

namespace pliant::ir {
namespace {

using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::ParseResult;

constexpr int64_t kMostElementsPrintedAsNumbers = 16;

// Numbers and plain names stand bare, and anything else in quotes.
void PrintExpr(AsmPrinter& printer, shape::Expr expr) {
  if (expr.constant()) {
    printer << *expr.constant();
  } else {
    printer.printKeywordOrString(expr.ToString());
  }
}

void PrintExprs(AsmPrinter& printer, llvm::ArrayRef<shape::Expr> exprs) {
  printer << '[';
  llvm::interleaveComma(exprs, printer, [&](shape::Expr expr) { PrintExpr(printer, expr); });
  printer << ']';
}

ParseResult ParseExpr(AsmParser& parser, shape::Expr& expr) {
  shape::ExprContext& context = ExprsOf(parser.getContext());
  const llvm::SMLoc where = parser.getCurrentLocation();
  std::string text;
  if (mlir::failed(parser.parseOptionalKeywordOrString(&text))) {
    int64_t number = 0;
    if (parser.parseInteger(number)) return mlir::failure();
    expr = context.Constant(number);
    return mlir::success();
  }
  absl::StatusOr<shape::Expr> parsed = shape::ParseExpr(context, text);
  if (!parsed.ok()) return parser.emitError(where, std::string(parsed.status().message()));
  expr = *parsed;
  return mlir::success();
}

ParseResult ParseExprs(AsmParser& parser, shape::Dims& exprs) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return ParseExpr(parser, exprs.emplace_back()); });
}

ParseResult ParseDType(AsmParser& parser, DType& dtype) {
  llvm::StringRef name;
  if (parser.parseKeyword(&name)) return mlir::failure();
  const std::optional<DType> known = symbolizeDType(name);
  if (!known) return parser.emitError(parser.getNameLoc(), "unknown element type ") << name;
  dtype = *known;
  return mlir::success();
}

mlir::Attribute ParseNumbers(AsmParser& parser, DType dtype) {
  std::vector<double> floats;
  std::vector<int64_t> integers;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return IsFloat(dtype) ? parser.parseFloat(floats.emplace_back())
                              : parser.parseInteger(integers.emplace_back());
      })) {
    return {};
  }
  return IsFloat(dtype) ? FloatData(parser.getContext(), dtype, floats)
                        : IntegerData(parser.getContext(), dtype, integers);
}

}  // namespace

void PliantDialect::registerTypesAndAttributes() {
  addTypes<TensorType>();
  addAttributes<ExprAttr, ExprsAttr, DataAttr>();
}

shape::ExprContext& ExprsOf(mlir::MLIRContext* context) {
  return context->getOrLoadDialect<PliantDialect>()->exprs();
}

int64_t ByteSize(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kI4:
    case DType::kU4:
    case DType::kI8:
    case DType::kU8:
      return 1;
    case DType::kI16:
    case DType::kU16:
    case DType::kF16:
    case DType::kBF16:
      return 2;
    case DType::kI32:
    case DType::kU32:
    case DType::kF32:
      return 4;
    default:
      return 8;
  }
}

bool IsFloat(DType dtype) {
  return llvm::is_contained({DType::kF16, DType::kBF16, DType::kF32, DType::kF64}, dtype);
}

bool IsSignedInteger(DType dtype) {
  return llvm::is_contained({DType::kI4, DType::kI8, DType::kI16, DType::kI32, DType::kI64}, dtype);
}

bool IsUnsignedInteger(DType dtype) {
  return llvm::is_contained({DType::kU4, DType::kU8, DType::kU16, DType::kU32, DType::kU64}, dtype);
}

shape::Expr TensorType::elementCount() const { return ExprsOf(getContext()).Product(getDims()); }

std::optional<std::vector<int64_t>> TensorType::staticDims() const {
  std::vector<int64_t> sizes;
  for (shape::Expr dim : getDims()) {
    if (!dim.constant()) return std::nullopt;
    sizes.push_back(*dim.constant());
  }
  return sizes;
}

TensorType TensorType::withDims(llvm::ArrayRef<shape::Expr> dims) const {
  return get(getContext(), getDtype(), dims);
}

TensorType TensorType::withDim(int64_t axis, shape::Expr size) const {
  shape::Dims dims = getDims();
  dims[axis] = size;
  return withDims(dims);
}

TensorType TensorType::withDtype(DType dtype) const { return get(getContext(), dtype, getDims()); }

void TensorType::print(AsmPrinter& printer) const {
  printer << '<' << stringifyDType(getDtype());
  PrintExprs(printer, getDims());
  printer << '>';
}

mlir::Type TensorType::parse(AsmParser& parser) {
  DType dtype = DType::kF32;
  shape::Dims dims;
  if (parser.parseLess() || ParseDType(parser, dtype) || ParseExprs(parser, dims) ||
      parser.parseGreater()) {
    return {};
  }
  return get(parser.getContext(), dtype, dims);
}

void ExprAttr::print(AsmPrinter& printer) const {
  printer << '<';
  PrintExpr(printer, getValue());
  printer << '>';
}

mlir::Attribute ExprAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  shape::Expr expr;
  if (parser.parseLess() || ParseExpr(parser, expr) || parser.parseGreater()) return {};
  return get(parser.getContext(), expr);
}

void ExprsAttr::print(AsmPrinter& printer) const {
  printer << '<';
  llvm::interleaveComma(getValue(), printer, [&](shape::Expr expr) { PrintExpr(printer, expr); });
  printer << '>';
}

mlir::Attribute ExprsAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  shape::Dims exprs;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     [&] { return ParseExpr(parser, exprs.emplace_back()); })) {
    return {};
  }
  return get(parser.getContext(), exprs);
}

void DataAttr::print(AsmPrinter& printer) const {
  printer << '<' << stringifyDType(getDtype()) << ' ';
  if (const std::optional<std::string> file = ScopedDataFiles::FileFor(getBytes())) {
    printer << "file ";
    printer.printString(*file);
    printer << '>';
    return;
  }
  const int64_t count = ElementCount(*this);
  if (count > kMostElementsPrintedAsNumbers) {
    printer << '"' << llvm::toHex(getBytes().view()) << "\">";
    return;
  }
  printer << '[';
  llvm::interleaveComma(llvm::seq(count), printer, [&](int64_t i) {
    if (IsFloat(getDtype())) {
      printer.printFloat(llvm::APFloat(FloatAt(*this, i)));
    } else {
      printer << IntegerAt(*this, i);
    }
  });
  printer << "]>";
}

mlir::Attribute DataAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  DType dtype = DType::kF32;
  if (parser.parseLess() || ParseDType(parser, dtype)) return {};
  mlir::Attribute data;
  std::string hex;
  std::string bytes;
  if (mlir::succeeded(parser.parseOptionalKeyword("file"))) {
    const std::optional<Bytes> contents = ParseDataFile(parser);
    if (!contents) return {};
    if (contents->view().size() % ByteSize(dtype) == 0) {
      data = get(parser.getContext(), dtype, *contents);
    } else {
      parser.emitError(parser.getNameLoc(), "expected a file of whole elements");
    }
  } else if (mlir::failed(parser.parseOptionalString(&hex))) {
    data = ParseNumbers(parser, dtype);
  } else if (llvm::tryGetFromHex(hex, bytes) && bytes.size() % ByteSize(dtype) == 0) {
    data = get(parser.getContext(), dtype, Bytes(std::move(bytes)));
  } else {
    parser.emitError(parser.getNameLoc(), "expected whole elements in hexadecimal");
  }
  return !data || parser.parseGreater() ? mlir::Attribute() : data;
}

}  // namespace pliant::ir
