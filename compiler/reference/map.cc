// pl.map, computed through double and 64-bit integers.
#include <cmath>
#include <cstring>

#include "compiler/reference/interpreter.h"
#include "compiler/reference/primitives.h"
#include "shape_analysis/status.h"

namespace pliant::reference {
namespace {

using ir::DType;
using ir::MapKind;

using FloatFunction = double (*)(double);

FloatFunction UnaryFunction(MapKind kind) {
  static constexpr std::pair<MapKind, FloatFunction> kFunctions[] = {
      {MapKind::kExp, ::exp},     {MapKind::kExpm1, ::expm1},
      {MapKind::kLog, ::log},     {MapKind::kLog1p, ::log1p},
      {MapKind::kSqrt, ::sqrt},   {MapKind::kErf, ::erf},
      {MapKind::kSin, ::sin},     {MapKind::kCos, ::cos},
      {MapKind::kTan, ::tan},     {MapKind::kAsin, ::asin},
      {MapKind::kAcos, ::acos},   {MapKind::kAtan, ::atan},
      {MapKind::kSinh, ::sinh},   {MapKind::kCosh, ::cosh},
      {MapKind::kTanh, ::tanh},   {MapKind::kAsinh, ::asinh},
      {MapKind::kAcosh, ::acosh}, {MapKind::kAtanh, ::atanh},
      {MapKind::kFloor, ::floor}, {MapKind::kCeil, ::ceil},
      {MapKind::kRound, ::rint},  {MapKind::kNeg, [](double x) { return -x; }},
      {MapKind::kAbs, ::fabs}};
  for (const auto& [listed, function] : kFunctions) {
    if (listed == kind) return function;
  }
  PLIANT_BUG("this map does not take one float");
}

int64_t Saturate(double value, bool is_signed, int bits) {
  if (std::isnan(value)) return 0;
  const int magnitude_bits = is_signed ? bits - 1 : bits;
  const uint64_t greatest = ~uint64_t{0} >> (64 - magnitude_bits);
  const double limit = std::ldexp(1.0, magnitude_bits);
  if (value >= limit) return greatest;
  if (value >= 0) return static_cast<uint64_t>(value);
  if (!is_signed) return 0;
  return value <= -limit ? ~greatest : static_cast<int64_t>(value);
}

// A double that rounds to `dtype` as the integer itself does. Bits that a double has no room for
// leave a trace in the last one kept, or rounding twice could land on a tie.
double ToDouble(int64_t value, bool is_signed, DType dtype) {
  const bool negative = is_signed && value < 0;
  uint64_t magnitude = negative ? -static_cast<uint64_t>(value) : value;
  if (dtype != DType::kF64 && magnitude >> 53 != 0 && (magnitude & 0x7ff) != 0) {
    magnitude = (magnitude & ~uint64_t{0x7ff}) | 0x800;
  }
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

void Cast(const Array& input, Array& result) {
  const int64_t count = input.size();
  const bool from_float = ir::IsFloat(input.dtype());
  const bool to_float = ir::IsFloat(result.dtype());
  const bool from_signed = ir::IsSignedInteger(input.dtype());
  const bool to_signed = ir::IsSignedInteger(result.dtype());
  for (int64_t i = 0; i < count; ++i) {
    if (to_float) {
      result.SetFloat(i, from_float ? input.FloatAt(i)
                                    : ToDouble(input.IntegerAt(i), from_signed, result.dtype()));
    } else if (!from_float) {
      result.SetInteger(i, input.IntegerAt(i));
    } else if (result.dtype() == DType::kBool) {
      result.SetInteger(i, input.FloatAt(i) != 0);
    } else {
      result.SetInteger(i, Saturate(input.FloatAt(i), to_signed, ir::BitWidth(result.dtype())));
    }
  }
}

void Select(llvm::ArrayRef<Array> operands, Array& result) {
  const int64_t width = result.element_bytes();
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const Array& chosen = operands[operands[0].IntegerAt(i) != 0 ? 1 : 2];
    std::memcpy(result.mutable_data() + i * width, chosen.bytes().data() + i * width, width);
  }
}

void Dequantize(const Array& values, const Array& zero_points, const Array& scales, Array& result) {
  const bool is_signed = ir::IsSignedInteger(values.dtype());
  const auto exact = [&](int64_t bits) {
    return is_signed ? __int128{bits} : __int128{static_cast<uint64_t>(bits)};
  };
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const __int128 steps = exact(values.IntegerAt(i)) - exact(zero_points.IntegerAt(i));
    if (result.dtype() == DType::kF32) {
      result.SetFloat(i, static_cast<float>(steps) * scales.FloatAt(i));
    } else {
      result.SetInteger(i, static_cast<int64_t>(steps * scales.IntegerAt(i)));
    }
  }
}

void MapFloats(MapKind kind, llvm::ArrayRef<Array> operands, Array& result) {
  const int64_t count = result.size();
  if (operands.size() == 1) {
    const FloatFunction function = UnaryFunction(kind);
    for (int64_t i = 0; i < count; ++i) result.SetFloat(i, function(operands[0].FloatAt(i)));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const double value = ApplyToFloats(kind, operands[0].FloatAt(i), operands[1].FloatAt(i));
    if (result.dtype() == DType::kBool) {
      result.SetInteger(i, value != 0);
    } else {
      result.SetFloat(i, value);
    }
  }
}

int64_t ApplyToInteger(MapKind kind, DType dtype, int64_t a) {
  if (kind == MapKind::kNot) return dtype == DType::kBool ? 1 - a : ~a;
  const bool negate = kind == MapKind::kNeg || (a < 0 && ir::IsSignedInteger(dtype));
  return negate ? -static_cast<uint64_t>(a) : a;
}

absl::Status MapIntegers(MapKind kind, llvm::ArrayRef<Array> operands, Array& result) {
  const DType dtype = operands[0].dtype();
  const bool is_signed = ir::IsSignedInteger(dtype);
  const bool divides = kind == MapKind::kDiv || kind == MapKind::kRem || kind == MapKind::kMod;
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const int64_t a = operands[0].IntegerAt(i);
    if (operands.size() == 1) {
      result.SetInteger(i, ApplyToInteger(kind, dtype, a));
      continue;
    }
    const int64_t b = operands[1].IntegerAt(i);
    if (divides && b == 0) return absl::InvalidArgumentError("divides by zero");
    result.SetInteger(i, ApplyToIntegers(kind, is_signed, a, b));
  }
  return absl::OkStatus();
}

int64_t Divide(MapKind kind, bool is_signed, int64_t a, int64_t b) {
  const uint64_t x = a;
  const uint64_t y = b;
  if (!is_signed) return kind == MapKind::kDiv ? x / y : x % y;
  if (b == -1) return kind == MapKind::kDiv ? -x : 0;
  if (kind == MapKind::kDiv) return a / b;
  const int64_t rest = a % b;
  return kind == MapKind::kMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

uint64_t WrappingPower(uint64_t base, uint64_t exponent) {
  if (exponent == 0) return 1;
  const uint64_t root = WrappingPower(base, exponent / 2);
  return root * root * (exponent % 2 == 0 ? 1 : base);
}

}  // namespace

double ApplyToFloats(MapKind kind, double a, double b) {
  switch (kind) {
    case MapKind::kAdd:
      return a + b;
    case MapKind::kSub:
      return a - b;
    case MapKind::kMul:
      return a * b;
    case MapKind::kDiv:
      return a / b;
    case MapKind::kRem:
      return std::fmod(a, b);
    case MapKind::kPow:
      return std::pow(a, b);
    case MapKind::kMin:
      return std::isnan(a) || a < b ? a : b;
    case MapKind::kMax:
      return std::isnan(a) || a > b ? a : b;
    case MapKind::kEq:
      return a == b;
    case MapKind::kLt:
      return a < b;
    case MapKind::kLe:
      return a <= b;
    default:
      PLIANT_BUG("this map does not take two floats");
  }
}

int64_t ApplyToIntegers(MapKind kind, bool is_signed, int64_t a, int64_t b) {
  const uint64_t x = a;
  const uint64_t y = b;
  const bool less = is_signed ? a < b : x < y;
  switch (kind) {
    case MapKind::kAdd:
      return x + y;
    case MapKind::kSub:
      return x - y;
    case MapKind::kMul:
      return x * y;
    case MapKind::kDiv:
    case MapKind::kRem:
    case MapKind::kMod:
      return Divide(kind, is_signed, a, b);
    case MapKind::kPow:
      return WrappingPower(x, y);
    case MapKind::kMin:
      return less ? a : b;
    case MapKind::kMax:
      return less ? b : a;
    case MapKind::kAnd:
      return a & b;
    case MapKind::kOr:
      return a | b;
    case MapKind::kXor:
      return a ^ b;
    case MapKind::kShl:
      return y < 64 ? x << y : 0;
    case MapKind::kShr:
      return y < 64 ? x >> y : 0;
    case MapKind::kEq:
      return a == b;
    case MapKind::kLt:
      return less;
    case MapKind::kLe:
      return less || a == b;
    default:
      PLIANT_BUG("this map does not take two integers");
  }
}

absl::StatusOr<Array> EvaluateMap(MapKind kind, DType dtype, llvm::ArrayRef<Array> operands) {
  for (const Array& operand : operands) {
    if (operand.dims() != operands[0].dims()) return Misfit();
  }
  if (kind == MapKind::kBitCast) return Array(dtype, operands[0].dims(), operands[0].bytes().str());
  Array result(dtype, operands[0].dims());
  if (kind == MapKind::kCast) {
    Cast(operands[0], result);
  } else if (kind == MapKind::kSelect) {
    Select(operands, result);
  } else if (kind == MapKind::kDequantize) {
    Dequantize(operands[0], operands[1], operands[2], result);
  } else if (ir::IsFloat(operands[0].dtype())) {
    MapFloats(kind, operands, result);
  } else {
    PLIANT_RETURN_IF_ERROR(MapIntegers(kind, operands, result));
  }
  return result;
}

}  // namespace pliant::reference
