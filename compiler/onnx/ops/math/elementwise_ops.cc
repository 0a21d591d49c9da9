// Arithmetic, logic, comparisons and casts.
#include <cmath>
#include <limits>

#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

template <MapKind kKind>
Result ImportMap(const Node& node) {
  return Map(kKind, node.inputs());
}

Result ImportBinarizer(const Node& node) {
  const Tensor x = node.input(0);
  return Cast(Lt(node.Float("threshold"), ir::IsInteger(x.dtype()) ? Cast(x, DType::kF32) : x),
              x.dtype());
}

Result ImportLog(const Node& node) { return Log(node.input(0)); }

template <MapKind kKind>
Result ImportSwapped(const Node& node) {
  return Binary(kKind, node.input(1), node.input(0));
}

Tensor Chain(MapKind kind, Tensor first, llvm::ArrayRef<Tensor> rest) {
  for (Tensor next : rest) first = NameLongDims(Binary(kind, first, Cast(next, first.dtype())));
  return first;
}

template <MapKind kKind>
Result ImportVariadic(const Node& node) {
  return Chain(kKind, node.input(0), llvm::ArrayRef(node.inputs()).drop_front());
}

Result ImportMean(const Node& node) {
  const llvm::ArrayRef<Tensor> inputs = node.inputs();
  const Tensor sum = Chain(MapKind::kAdd, Widen(inputs[0]), inputs.drop_front());
  return Cast(sum / inputs.size(), inputs[0].dtype());
}

Result ImportReciprocal(const Node& node) { return 1 / node.input(0); }

Result ImportSign(const Node& node) {
  const Tensor x = node.input(0);
  return Where(Lt(0, x), 1, Where(Lt(x, 0), -1, x));
}

Result ImportIsNaN(const Node& node) { return ~Eq(node.input(0), node.input(0)); }

// The least magnitude that is infinite in `dtype`. A 16-bit value may be held with more range.
double LeastInfinite(DType dtype) {
  if (dtype == DType::kF16) return 0x1.ffep15;
  return dtype == DType::kBF16 ? 0x1.ffp127 : kInfinity;
}

Result ImportIsInf(const Node& node) {
  const double limit = LeastInfinite(node.input(0).dtype());
  const Tensor x = Widen(node.input(0));
  const bool negative = node.Flag("detect_negative", true);
  const bool positive = node.Flag("detect_positive", true);
  if (negative && positive) return Le(limit, Abs(x));
  if (negative || positive) return negative ? Le(x, -limit) : Le(limit, x);
  return Zeros(node.builder(), DType::kBool, x.dims());
}

Result ImportMod(const Node& node) {
  const Tensor divisor = node.input(1);
  if (node.Flag("fmod")) return Map(MapKind::kRem, node.inputs());
  if (!ir::IsFloat(divisor.dtype())) return Map(MapKind::kMod, node.inputs());
  // The result has the divisor's sign, even when it is zero.
  const Tensor rest = Map(MapKind::kRem, node.inputs());
  const Tensor negative = Lt(divisor, 0);
  const Tensor zero = Where(negative, -0.0, Scalar(node.builder(), rest.dtype(), 0));
  return Where(Eq(rest, 0), zero, Where(Eq(Lt(rest, 0), negative), rest, rest + divisor));
}

DType UnsignedOf(DType dtype) {
  const int64_t size = ir::ByteSize(dtype);
  if (size <= 2) return size == 1 ? DType::kU8 : DType::kU16;
  return size == 4 ? DType::kU32 : DType::kU64;
}

Result ImportBitShift(const Node& node) {
  const std::string direction = node.String("direction");
  if (direction != "LEFT" && direction != "RIGHT") {
    return node.Error("has direction '", direction, "', which is neither LEFT nor RIGHT");
  }
  const Tensor x = node.input(0);
  const DType bits = UnsignedOf(x.dtype());
  const auto shift = [&](Tensor value) {
    const MapKind kind = direction == "LEFT" ? MapKind::kShl : MapKind::kShr;
    return Cast(Binary(kind, Cast(value, bits), Cast(node.input(1), bits)), x.dtype());
  };
  if (direction == "LEFT" || x.dtype() == bits) return shift(x);
  return Where(Lt(x, 0), ~shift(~x), shift(x));
}

// Unlike a float power, it is exact beyond 2^53, and wraps. A negative power is truncated.
Tensor IntegerPower(Tensor base, Tensor exponent) {
  const Tensor power = Binary(MapKind::kPow, Cast(base, DType::kI64), Cast(exponent, DType::kI64));
  if (!ir::IsSignedInteger(exponent.dtype())) return power;
  // As an unsigned number, a negative exponent keeps its parity, which is all that 1 and -1 need.
  return Where(Lt(exponent, 0) & ~Eq(Abs(base), 1), 0, power);
}

// The exponent must not be rounded on its way to a float, or a negative base could lose its sign.
Tensor FloatPower(Tensor x, Tensor exponent) {
  const std::optional<double> constant = OnlyElement(exponent);
  const bool fits_f32 = ir::IsFloat(exponent.dtype()) ? exponent.dtype() != DType::kF64
                                                      : constant && std::abs(*constant) <= 0x1p24;
  const DType dtype = fits_f32 && x.dtype() == DType::kF32 ? DType::kF32 : DType::kF64;
  const auto power = [&](Tensor e) {
    return Binary(MapKind::kPow, Cast(x, dtype), Cast(e, dtype));
  };
  if (fits_f32 || ir::IsFloat(exponent.dtype()) || ir::ByteSize(exponent.dtype()) < 8) {
    return power(exponent);
  }
  // A double holds both parts. They have one sign, so their powers are never infinity and zero.
  const Tensor low = Binary(MapKind::kRem, exponent, 2048);
  return power(exponent - low) * power(low);
}

Result ImportPow(const Node& node) {
  const Tensor base = node.input(0);
  const Tensor exponent = node.input(1);
  const bool is_float = ir::IsFloat(base.dtype());
  const std::optional<double> constant = OnlyElement(exponent);
  const Tensor x = Widen(base);
  Tensor power;
  if (constant == 1) {
    power = x;
  } else if (constant == 2) {
    power = x * x;
  } else if (constant == 3) {
    power = x * x * x;
  } else if (constant == 0.5 && is_float) {
    // Unlike sqrt, pow gives +0 for -0 and +inf for -inf.
    power = Where(Eq(x, -kInfinity), kInfinity, Abs(Sqrt(x)));
  } else if (!is_float && !ir::IsFloat(exponent.dtype())) {
    power = IntegerPower(base, exponent);
  } else {
    power = FloatPower(x, exponent);
  }
  return BroadcastTo(Cast(power, base.dtype()),
                     BroadcastDims(node.builder(), power.dims(), exponent.dims()));
}

Result ImportClipByAttributes(const Node& node) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  return Minimum(Maximum(node.input(0), node.Float("min", -kLargest)), node.Float("max", kLargest));
}

Result ImportClip(const Node& node) {
  Tensor x = node.input(0);
  for (size_t i : {1, 2}) {
    if (!node.input(i)) continue;
    PLIANT_ASSIGN_OR_RETURN(const Tensor bound, node.ScalarInput(i));
    x = i == 1 ? Maximum(x, bound) : Minimum(x, bound);
  }
  return x;
}

// ONNX's own tests have a float wrap at 4 bits, where its specification leaves that open.
Tensor CastTo(Tensor x, DType dtype) {
  if (ir::IsFloat(x.dtype()) && ir::IsNibble(dtype)) x = ExplicitCast(x, DType::kI32);
  return ExplicitCast(x, dtype);
}

// `saturate` and `round_mode` apply only to 8-bit floats, which are refused.
Result ImportCast(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("to"));
  return CastTo(node.input(0), dtype);
}

Result ImportCastLike(const Node& node) { return CastTo(node.input(0), node.input(1).dtype()); }

Result ImportIdentity(const Node& node) { return node.value(0); }

}  // namespace

constexpr Rules kElementwiseRules = {
    {"Abs", 6, "N", "", ImportMap<MapKind::kAbs>},
    {"Acos", 7, "F", "", ImportMap<MapKind::kAcos>},
    {"Acosh", 9, "F", "", ImportMap<MapKind::kAcosh>},
    {"Add", 7, "NN", "", ImportMap<MapKind::kAdd>},
    {"And", 7, "BB", "", ImportMap<MapKind::kAnd>},
    {"Asin", 7, "F", "", ImportMap<MapKind::kAsin>},
    {"Asinh", 9, "F", "", ImportMap<MapKind::kAsinh>},
    {"Atan", 7, "F", "", ImportMap<MapKind::kAtan>},
    {"Atanh", 9, "F", "", ImportMap<MapKind::kAtanh>},
    {"BitShift", 11, "ZZ", "direction:s!", ImportBitShift},
    {"BitwiseAnd", 18, "ZZ", "", ImportMap<MapKind::kAnd>},
    {"BitwiseNot", 18, "Z", "", ImportMap<MapKind::kNot>},
    {"BitwiseOr", 18, "ZZ", "", ImportMap<MapKind::kOr>},
    {"BitwiseXor", 18, "ZZ", "", ImportMap<MapKind::kXor>},
    {"Cast", 6, "A", "to:i! saturate:b@19 round_mode:s@24", ImportCast},
    {"CastLike", 15, "aa", "saturate:b@19 round_mode:s@24", ImportCastLike},
    {"Ceil", 6, "F", "", ImportMap<MapKind::kCeil>},
    {"Clip", 6, "F", "min:f max:f", ImportClipByAttributes},
    {"Clip", 11, "N?NN", "", ImportClip},
    {"Cos", 7, "F", "", ImportMap<MapKind::kCos>},
    {"Cosh", 9, "F", "", ImportMap<MapKind::kCosh>},
    {"Div", 7, "NN", "", ImportMap<MapKind::kDiv>},
    {"Equal", 7, "AA", "", ImportMap<MapKind::kEq>},
    {"Erf", 9, "F", "", ImportMap<MapKind::kErf>},
    {"Exp", 6, "F", "", ImportMap<MapKind::kExp>},
    {"Expm1", 29, "F", "", ImportMap<MapKind::kExpm1>},
    {"Floor", 6, "F", "", ImportMap<MapKind::kFloor>},
    {"Greater", 7, "NN", "", ImportSwapped<MapKind::kLt>},
    {"GreaterOrEqual", 12, "NN", "", ImportSwapped<MapKind::kLe>},
    {"Identity", 1, "v", "", ImportIdentity},
    {"IsInf", 10, "F", "detect_negative:b detect_positive:b", ImportIsInf},
    {"IsNaN", 9, "F", "", ImportIsNaN},
    {"Less", 7, "NN", "", ImportMap<MapKind::kLt>},
    {"LessOrEqual", 12, "NN", "", ImportMap<MapKind::kLe>},
    {"Log", 6, "F", "", ImportLog},
    {"Log1p", 29, "F", "", ImportMap<MapKind::kLog1p>},
    {"Max", 6, "N+", "", ImportVariadic<MapKind::kMax>},
    {"Mean", 6, "F+", "", ImportMean},
    {"Min", 6, "N+", "", ImportVariadic<MapKind::kMin>},
    {"Mod", 10, "NN", "fmod:b", ImportMod},
    {"Mul", 7, "NN", "", ImportMap<MapKind::kMul>},
    {"Neg", 6, "N", "", ImportMap<MapKind::kNeg>},
    {"Not", 1, "B", "", ImportMap<MapKind::kNot>},
    {"Or", 7, "BB", "", ImportMap<MapKind::kOr>},
    {"Pow", 7, "nn", "", ImportPow},
    {"Reciprocal", 6, "F", "", ImportReciprocal},
    {"Round", 11, "F", "", ImportMap<MapKind::kRound>},
    {"Sign", 9, "N", "", ImportSign},
    {"Sin", 7, "F", "", ImportMap<MapKind::kSin>},
    {"Sinh", 9, "F", "", ImportMap<MapKind::kSinh>},
    {"Sqrt", 6, "F", "", ImportMap<MapKind::kSqrt>},
    {"Sub", 7, "NN", "", ImportMap<MapKind::kSub>},
    {"Sum", 6, "F+", "", ImportVariadic<MapKind::kAdd>},
    {"Tan", 7, "F", "", ImportMap<MapKind::kTan>},
    {"Tanh", 6, "F", "", ImportMap<MapKind::kTanh>},
    {"Where", 9, "BAA", "", ImportMap<MapKind::kSelect>},
    {"Xor", 7, "BB", "", ImportMap<MapKind::kXor>},
    {"ai.onnx.ml.Binarizer", 1, "N", "threshold:f", ImportBinarizer},
};

}  // namespace pliant::onnx
