// The `pl` dialect's enums, types and attributes.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Pliant_Dialect : Dialect {
  let name = "pl";
  let cppNamespace = "::pliant::ir";
  let summary = "Tensor programs whose dims are symbolic expressions";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let extraClassDeclaration = [{
    shape::ExprContext& exprs() { return exprs_; }
    // A hash of each op, with the facts around it, whose dims the verifier has accepted.
    llvm::DenseSet<llvm::hash_code> verified_dims;

   private:
    void registerTypesAndAttributes();
    shape::ExprContext exprs_;

   public:
  }];
}

class Pliant_Enum<string name, list<I32EnumAttrCase> cases> : I32EnumAttr<name, name, cases> {
  let cppNamespace = "::pliant::ir";
}
class Case<string symbol, int value, string text> : I32EnumAttrCase<symbol, value, text>;

// Numbered as in ONNX. In memory an i4 or a u4 takes a byte, of which only the low half counts.
// Weights of these types stay two to a byte, behind a pl.nibbles or in a packed constant.
def DType : Pliant_Enum<"DType", [
  Case<"kF32", 1, "f32">, Case<"kU8", 2, "u8">, Case<"kI8", 3, "i8">, Case<"kU16", 4, "u16">,
  Case<"kI16", 5, "i16">, Case<"kI32", 6, "i32">, Case<"kI64", 7, "i64">, Case<"kBool", 9, "bool">,
  Case<"kF16", 10, "f16">, Case<"kF64", 11, "f64">, Case<"kU32", 12, "u32">,
  Case<"kU64", 13, "u64">, Case<"kBF16", 16, "bf16">, Case<"kU4", 21, "u4">,
  Case<"kI4", 22, "i4">]>;

// ir/primitives/map.cc has the table of their properties.
def MapKind : Pliant_Enum<"MapKind", [
  // Any type to any type. Integers wrap. A float becomes an integer by truncation, saturating at
  // the ends of the range, with NaN as 0. Anything but zero is true.
  Case<"kCast", 0, "cast">,
  // One float.
  Case<"kExp", 1, "exp">, Case<"kExpm1", 2, "expm1">, Case<"kLog", 3, "log">,
  Case<"kLog1p", 4, "log1p">, Case<"kSqrt", 5, "sqrt">, Case<"kErf", 6, "erf">,
  Case<"kSin", 7, "sin">, Case<"kCos", 8, "cos">, Case<"kTan", 9, "tan">,
  Case<"kAsin", 10, "asin">, Case<"kAcos", 11, "acos">, Case<"kAtan", 12, "atan">,
  Case<"kSinh", 13, "sinh">, Case<"kCosh", 14, "cosh">, Case<"kTanh", 15, "tanh">,
  Case<"kAsinh", 16, "asinh">, Case<"kAcosh", 17, "acosh">, Case<"kAtanh", 18, "atanh">,
  Case<"kFloor", 19, "floor">, Case<"kCeil", 20, "ceil">,
  Case<"kRound", 21, "round">,  // Halves go to the even neighbour.
  // One number. Here and below, integers wrap.
  Case<"kNeg", 22, "neg">, Case<"kAbs", 23, "abs">,
  // Two numbers. Integer `div` truncates, `rem` has the sign of the dividend and `mod`, for
  // integers only, of the divisor; a zero integer divisor fails the call. `pow` is for floats.
  // `min` and `max` give NaN if either side is NaN, and either zero for a pair of zeros.
  Case<"kAdd", 24, "add">, Case<"kSub", 25, "sub">, Case<"kMul", 26, "mul">,
  Case<"kDiv", 27, "div">, Case<"kRem", 28, "rem">, Case<"kMod", 29, "mod">,
  Case<"kPow", 30, "pow">, Case<"kMin", 31, "min">, Case<"kMax", 32, "max">,
  // Integers, bit by bit, or bools.
  Case<"kNot", 33, "not">, Case<"kAnd", 34, "and">, Case<"kOr", 35, "or">, Case<"kXor", 36, "xor">,
  // Unsigned integers. A shift by the width or more gives 0.
  Case<"kShl", 37, "shl">, Case<"kShr", 38, "shr">,
  // Two of a type to bool; false if either is NaN. Only `eq` takes bools.
  Case<"kEq", 39, "eq">, Case<"kLt", 40, "lt">, Case<"kLe", 41, "le">,
  // (bool, a, b)
  Case<"kSelect", 42, "select">,
  // (values, zero point, scale). The first two are integers of one type. Their exact difference is
  // cast to the scale's type, which is f32 or i32, and multiplied by it. Of a matrix of weights it
  // is never folded: its consumers absorb it.
  Case<"kDequantize", 43, "dequantize">,
  // The same bits, between f32 or f64 and an integer of its width.
  Case<"kBitCast", 44, "bitcast">]>;

// How far a matmul may round its operands. Each target takes the fastest form that it allows.
def Precision : Pliant_Enum<"Precision", [
  Case<"kFull", 0, "full">,
  // To bf16, and a denormal operand or sum may become 0.
  Case<"kBF16", 1, "bf16">,
  // The same; or the left one to 8-bit integers, with a scale for each block of a row.
  Case<"kInt8", 2, "int8">]>;

// Over numbers. No elements give the identity: 0, 1, and the type's greatest or least value, which
// for floats is an infinity. `min` and `max` give NaN if any element is NaN.
def ReduceKind : Pliant_Enum<"ReduceKind", [
  Case<"kSum", 0, "sum">, Case<"kProduct", 1, "product">, Case<"kMin", 2, "min">,
  Case<"kMax", 3, "max">]>;

def FusionKind : Pliant_Enum<"FusionKind", [
  Case<"kLoop", 0, "loop">, Case<"kReduce", 1, "reduce">, Case<"kScan", 2, "scan">,
  Case<"kMatmul", 3, "matmul">, Case<"kStitch", 4, "stitch">]>;

def Tensor : TypeDef<Pliant_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "a dense row-major tensor, such as <f32[batch, \"seq + 1\", 384]>";
  let parameters = (ins "DType":$dtype, ArrayRefParameter<"shape::Expr">:$dims);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    int64_t rank() const { return getDims().size(); }
    shape::Expr dim(int64_t axis) const { return getDims()[axis]; }
    shape::Expr elementCount() const;
    // Absent unless every dim is a constant.
    std::optional<std::vector<int64_t>> staticDims() const;
    TensorType withDims(llvm::ArrayRef<shape::Expr> dims) const;
    TensorType withDim(int64_t axis, shape::Expr size) const;
    TensorType withDtype(DType dtype) const;
  }];
}

def ExprAttr : AttrDef<Pliant_Dialect, "Expr"> {
  let mnemonic = "expr";
  let parameters = (ins "shape::Expr":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::pliant::shape::Expr";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::pliant::ir::ExprAttr::get($_builder.getContext(), $0)";
}

def ExprsAttr : AttrDef<Pliant_Dialect, "Exprs"> {
  let mnemonic = "exprs";
  let parameters = (ins ArrayRefParameter<"shape::Expr">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::llvm::ArrayRef<::pliant::shape::Expr>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::pliant::ir::ExprsAttr::get($_builder.getContext(), $0)";
}

def DataAttr : AttrDef<Pliant_Dialect, "Data"> {
  let mnemonic = "data";
  let summary = "little-endian elements in row-major order; equal contents are stored once";
  let parameters = (ins "DType":$dtype, "Bytes":$bytes);
  let hasCustomAssemblyFormat = 1;
}
