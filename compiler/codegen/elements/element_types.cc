#include "compiler/codegen/elements/element_types.h"

#include <cmath>
#include <limits>

#include "ir/data.h"
#include "llvm/Support/MathExtras.h"

namespace pliant::codegen {
namespace {

using ir::DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value ToBF16(Builder& b, Value x) {
  constexpr int kQuietNan = 0x7FC0;
  const Value bits = b.Bitcast(x, b.IntType(32));
  const Value is_odd = b.And(b.Apply(Binary::kShrU, bits, 16), 1);
  const Value rounded = b.Apply(Binary::kShrU, b.Add(b.Add(bits, 0x7FFF), is_odd), 16);
  return b.Convert(b.Select(b.IsNan(x), kQuietNan, rounded), b.IntType(16));
}

// An f32 that rounds to a half type as `x` does. Rounding to the nearest twice could land on a tie,
// so each step truncates instead, and sets its last bit if it dropped anything.
Value NarrowForHalf(Builder& b, Value x, DType from) {
  if (!ir::IsFloat(from) && ir::BitWidth(from) == 64) {
    constexpr int kDropped = 0x7FF;  // What a double has no room for
    const int64_t least = ir::IsSignedInteger(from) ? llvm::minIntN(53) : 0;
    const Value fits = b.Test(Compare::kLtU, b.Sub(x, least), int64_t{1} << 53);
    x = b.Select(fits, x, b.And(b.Or(x, b.Add(b.And(x, kDropped), kDropped)), ~kDropped));
  }
  const Value wide = b.Convert(x, b.F64(), ir::IsSignedInteger(from));
  const Value nearest = b.Convert(wide, b.F32());
  const Value back = b.Convert(nearest, b.F64());
  const auto as_bit = [&](Value condition) { return b.Convert(condition, b.IntType(32), false); };
  const Value grew = b.Less(b.Abs(wide), b.Abs(back));
  const Value truncated = b.Sub(b.Bitcast(nearest, b.IntType(32)), as_bit(grew));
  return b.Bitcast(b.Or(truncated, as_bit(b.Test(Compare::kNe, back, wide))), b.F32());
}

// A float holds both ends of a narrow integer's range. Each of the two selects is one instruction
// on x86, and the first turns NaN into `least`.
Value ClampAndConvert(Builder& b, Value x, double least, double greatest, mlir::Type type) {
  if (least != 0) x = b.Select(b.IsNan(x), 0, x);
  x = b.Select(b.Less(least, x), x, least);
  x = b.Select(b.Less(x, greatest), x, greatest);
  return b.Convert(b.Convert(x, b.IntType(32)), type);
}

Value Saturate(Builder& b, Value x, DType to) {
  const bool is_signed = ir::IsSignedInteger(to);
  const double past_greatest = std::ldexp(1.0, ir::BitWidth(to) - (is_signed ? 1 : 0));
  if (ir::BitWidth(to) <= 16) {
    return ClampAndConvert(b, x, is_signed ? -past_greatest : 0, past_greatest - 1,
                           RegisterType(b, to));
  }
  Value result = b.Convert(x, RegisterType(b, to), is_signed);
  result = b.Select(b.Test(Compare::kLe, past_greatest, x), Greatest(b, to), result);
  result = b.Select(b.Test(Compare::kLe, x, is_signed ? -past_greatest : 0), Least(b, to), result);
  return b.Select(b.IsNan(x), 0, result);
}

}  // namespace

mlir::Type MemoryType(Builder& b, DType dtype) {
  if (dtype == DType::kF32) return b.F32();
  return dtype == DType::kF64 ? b.F64() : b.IntType(static_cast<int>(8 * ir::ByteSize(dtype)));
}

mlir::Type RegisterType(Builder& b, DType dtype) {
  if (dtype == DType::kBool) return b.IntType(1);
  return ir::IsHalf(dtype) ? b.F32() : MemoryType(b, dtype);
}

Value FromMemory(Builder& b, Value x, DType dtype) {
  if (dtype == DType::kBool) return b.Test(Compare::kNe, x, 0);
  if (dtype == DType::kU4) return b.And(x, 15);
  if (dtype == DType::kI4) return b.Sub(b.Apply(Binary::kXor, b.And(x, 15), 8), 8);
  if (dtype == DType::kF16) return b.Convert(b.Bitcast(x, b.F16()), b.F32());
  if (dtype != DType::kBF16) return x;
  return b.Bitcast(b.Apply(Binary::kShl, b.Convert(x, b.IntType(32), false), 16), b.F32());
}

Value ToMemory(Builder& b, Value x, DType dtype) {
  if (dtype == DType::kBool) return b.Convert(x, b.IntType(8), false);
  if (dtype == DType::kI4) return b.And(x, 15);
  if (dtype == DType::kF16) return b.Bitcast(b.Convert(x, b.F16()), b.IntType(16));
  return dtype == DType::kBF16 ? ToBF16(b, x) : x;
}

Value NarrowOperand(Builder& b, Value x) {
  if (!b.narrows_to_bf16() || !IsVector(x)) return ToBF16(b, x);
  b.Need("avx512bf16");
  return b.Bitcast(b.CallIntrinsic("llvm.x86.avx512bf16.cvtneps2bf16.512", x, b.VectorOf(b.BF16())),
                   b.IntType(16));
}

Value HighHalf(Builder& b, Value x) {
  return b.Convert(b.Apply(Binary::kShrU, b.Bitcast(x, b.IntType(32)), 16), b.IntType(16));
}

Value RoundTo(Builder& b, Value x, DType dtype) {
  return ir::IsHalf(dtype) ? FromMemory(b, ToMemory(b, x, dtype), dtype) : x;
}

Value EmitCast(Builder& b, Value x, DType from, DType to) {
  if (from == to) return x;
  x = RoundTo(b, x, from);
  if (to == DType::kBool) return b.Test(Compare::kNe, x, 0);
  if (ir::IsFloat(from) && !ir::IsFloat(to)) return Saturate(b, x, to);
  if (ir::IsHalf(to) && from != DType::kF32 && ir::BitWidth(from) >= 32)
    x = NarrowForHalf(b, x, from);
  x = b.Convert(x, RegisterType(b, to), ir::IsSignedInteger(from));
  return ir::IsNibble(to) ? FromMemory(b, x, to) : RoundTo(b, x, to);
}

Value EmitConstant(Builder& b, ir::DataAttr data) {
  const mlir::Type type = RegisterType(b, data.getDtype());
  if (ir::IsFloat(data.getDtype())) return b.Constant(ir::FloatAt(data, 0), type);
  return b.Constant(ir::IntegerAt(data, 0), type);
}

Value Least(Builder& b, DType dtype) {
  if (ir::IsFloat(dtype)) return b.Constant(-kInfinity, RegisterType(b, dtype));
  const int64_t least = ir::IsSignedInteger(dtype) ? llvm::minIntN(ir::BitWidth(dtype)) : 0;
  return b.Constant(least, RegisterType(b, dtype));
}

Value Greatest(Builder& b, DType dtype) {
  if (ir::IsFloat(dtype)) return b.Constant(kInfinity, RegisterType(b, dtype));
  const int bits = ir::BitWidth(dtype) - (ir::IsSignedInteger(dtype) ? 1 : 0);
  return b.Constant(static_cast<int64_t>(llvm::maxUIntN(bits)), RegisterType(b, dtype));
}

}  // namespace pliant::codegen
