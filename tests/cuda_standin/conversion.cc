// cvt, and mov with its packing and unpacking.
#include <algorithm>
#include <cmath>

#include "tests/cuda_standin/decoder.h"
#include "tests/cuda_standin/elementwise.h"
#include "tests/cuda_standin/small_floats.h"

namespace pliant::standin {
namespace {

// Holds every value of every type.
using Exact = long double;

enum Rounding : int8_t { kUnstated = -1, kNearest, kTowardZero, kDown, kUp };

// Fits in Instruction::immediate.
struct Conversion {
  Type to;
  Type from;
  Rounding rounding;
  bool to_whole : 1;
  bool saturates : 1;
  uint8_t unused : 6;
};

uint64_t LowBits(int bits) { return ~uint64_t{0} >> (64 - bits); }
uint64_t SignBit(Type type) { return uint64_t{type.kind == Type::kSigned} << (type.bits - 1); }

Exact ValueOf(uint64_t bits, Type type) {
  if (type == kF16) return FromF16(bits);
  if (type == kBf16) return FromBf16(bits);
  if (type == kF32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == kF64) return std::bit_cast<double>(bits);
  return static_cast<Exact>((bits & LowBits(type.bits)) ^ SignBit(type)) - SignBit(type);
}

uint64_t FloatBits(Exact x, Type type, Rounding rounding) {
  uint64_t bits = std::bit_cast<uint64_t>(static_cast<double>(x));
  if (type == kF32) bits = std::bit_cast<uint32_t>(static_cast<float>(x));
  if (type.bits == 16) bits = (type == kF16 ? ToF16 : ToBf16)(RoundToOdd(x));
  if (rounding <= kNearest) return bits;
  const Exact nearest = std::abs(ValueOf(bits, type));
  const bool away = rounding == (x < 0 ? kDown : kUp);
  return away ? bits + (nearest < std::abs(x)) : bits - (nearest > std::abs(x));
}

uint64_t Convert(uint64_t bits, const Conversion& how) {
  Exact x = ValueOf(bits, how.from);
  if (how.to_whole) {
    if (how.rounding == kNearest) x = std::rint(x);
    if (how.rounding == kTowardZero) x = std::trunc(x);
    if (how.rounding == kDown) x = std::floor(x);
    if (how.rounding == kUp) x = std::ceil(x);
  }
  if (how.to.is_float()) {
    if (how.saturates) x = x > 0 ? std::min<Exact>(x, 1) : 0;
    return FloatBits(x, how.to, how.rounding);
  }
  // A NaN gives 0 only if neither type has 64 bits.
  if (std::isnan(x)) return how.to.bits == 64 || how.from == kF64 ? 1ULL << (how.to.bits - 1) : 0;
  const Exact lowest = -static_cast<Exact>(SignBit(how.to));
  x = std::clamp(x, lowest, lowest + LowBits(how.to.bits));
  return x < 0 ? static_cast<uint64_t>(static_cast<int64_t>(x)) : static_cast<uint64_t>(x);
}

void ConvertAny(const Instruction& instruction, Block& block) {
  const auto how = std::bit_cast<Conversion>(instruction.immediate);
  block.ForActive([&](int thread) {
    const uint64_t bits = block.Read(instruction.operands[1], thread);
    block.Write(instruction.operands[0], thread, Convert(bits, how));
  });
}

// For the commonest cases, a quicker handler than ConvertAny. Otherwise null.
Handler QuickConversion(const Conversion& how) {
  constexpr Type kS32 = {Type::kSigned, 32};
  if (how.saturates) return nullptr;
  if (how.to_whole) {
    if (how.from != kF32 || how.to != kF32) return nullptr;
    if (how.rounding == kNearest) return Map([](float a) { return std::rint(a); });
    return how.rounding == kDown ? Map([](float a) { return std::floor(a); }) : nullptr;
  }
  if (how.rounding > kNearest) return nullptr;
  if (how.to == kF32) {
    if (how.from == kF16) return Map([](uint16_t a) { return FromF16(a); });
    if (how.from == kBf16) return Map([](uint16_t a) { return FromBf16(a); });
    if (how.from == kS32) return Map([](int32_t a) { return static_cast<float>(a); });
    if (how.from == kF64) return Map([](double a) { return static_cast<float>(a); });
  } else if (how.from == kF32) {
    if (how.to == kF16) return Map([](float a) { return ToF16(a); });
    if (how.to == kBf16) return Map([](float a) { return ToBf16(a); });
    if (how.to == kF64) return Map([](float a) -> double { return a; });
  }
  return nullptr;
}

template <typename To, typename From>
Handler Extension() {
  return Map([](From a, To mask, To sign) -> To { return ((a & mask) ^ sign) - sign; });
}

// Takes the low bits of `source` as a `type`, and extends them to fill `result`.
void EmitExtension(Decoder& d, Operand result, Operand source, Type type) {
  Handler run = source.wide() ? Extension<uint32_t, uint64_t>() : Extension<uint32_t, uint32_t>();
  if (result.wide()) {
    run = source.wide() ? Extension<uint64_t, uint64_t>() : Extension<uint64_t, uint32_t>();
  }
  d.Emit(run, {result, source, d.Constant(LowBits(type.bits), result.bits),
               d.Constant(SignBit(type), result.bits)});
}

void EmitConversion(Decoder& d, Operand result, Operand source, const Conversion& how) {
  if (!how.to.is_float() && !how.from.is_float() && !how.saturates) {
    const bool widens = how.to.bits > how.from.bits;
    EmitExtension(d, result, source, widens ? how.from : how.to);
    if (widens && result.bits > how.to.bits) EmitExtension(d, result, result, how.to);
    return;
  }
  const bool fits = result.bits == how.to.bits && source.bits == how.from.bits;
  const Handler quick = fits ? QuickConversion(how) : nullptr;
  d.Emit(quick ? quick : ConvertAny, {result, source}).immediate = std::bit_cast<int64_t>(how);
}

void DecodeCvt(Statement& s, Decoder& d) {
  const bool packed = !s.types.empty() && s.types[0].packed;
  if (!d.Expect(2, packed ? 3 : 2)) return;
  const int whole = s.TakeOneOf({"rni", "rzi", "rmi", "rpi"});
  const int rounding = whole >= 0 ? whole : s.TakeOneOf({"rn", "rz", "rm", "rp"});
  const Conversion how = {{s.types[0].kind, s.types[0].bits},
                          s.types[1],
                          static_cast<Rounding>(rounding),
                          whole >= 0,
                          s.Take("sat")};
  if (how.from.packed || how.from == kPred || how.to == kPred) return d.Fail("unknown form");
  const Operand result = d.Out(s.arguments[0][0], s.types[0], /*loose=*/true);
  const auto source = [&](int i) { return d.In(s.arguments[i][0], how.from, /*loose=*/true); };
  if (!packed) return EmitConversion(d, result, source(1), how);
  const Operand upper = d.Temporary(16), lower = d.Temporary(16);
  EmitConversion(d, upper, source(1), how);
  EmitConversion(d, lower, source(2), how);
  d.Emit(JoinHalves(), {result, lower, upper});
}

Handler Copy(int bits) {
  return bits == 64 ? Map([](uint64_t a) { return a; }) : Map([](uint32_t a) { return a; });
}

// The value of `bits` bits whose parts have these names, from the lowest.
Operand Pack(Decoder& d, std::span<const std::string_view> names, uint8_t bits) {
  if (names.size() == 1) return d.In(names[0], {Type::kBits, bits});
  const Handler join_words = Map([](uint32_t a, uint32_t b) { return a | uint64_t{b} << 32; });
  const size_t half = names.size() / 2;
  return d.Compute(bits == 64 ? join_words : JoinHalves(), bits,
                   {Pack(d, names.first(half), bits / 2), Pack(d, names.last(half), bits / 2)});
}

void Unpack(Decoder& d, std::span<const std::string_view> names, Operand value, uint8_t bits) {
  if (names.size() == 1) {
    d.Emit(Copy(bits), {d.Out(names[0], {Type::kBits, bits}), value});
    return;
  }
  const Handler lower_word = Map([](uint64_t a) -> uint32_t { return a; });
  const Handler upper_word = Map([](uint64_t a) -> uint32_t { return a >> 32; });
  const size_t half = names.size() / 2;
  Unpack(d, names.first(half), bits == 64 ? d.Compute(lower_word, 32, {value}) : value, bits / 2);
  Unpack(d, names.last(half), d.Compute(bits == 64 ? upper_word : UpperHalf(), bits / 2, {value}),
         bits / 2);
}

void DecodeMov(Statement& s, Decoder& d) {
  if (!d.Expect(1, 2)) return;
  const Type type = s.types[0];
  const size_t parts = s.arguments[0].size() * s.arguments[1].size();
  if (parts == 1) {
    d.Emit(Copy(type.bits), {d.Out(s.arguments[0][0], type), d.In(s.arguments[1][0], type)});
  } else if (std::has_single_bit(parts) && parts * 16 <= type.bits) {
    Unpack(d, s.arguments[0], Pack(d, s.arguments[1], type.bits), type.bits);
  } else {
    d.Fail("unknown form");
  }
}

}  // namespace

Handler UpperHalf() {
  return Map([](uint32_t a) { return a >> 16; });
}

Handler JoinHalves() {
  return Map([](uint32_t a, uint32_t b) { return (a & 0xFFFF) | b << 16; });
}

bool DecodeConversion(Statement& s, Decoder& d) {
  if (s.name == "cvt") DecodeCvt(s, d);
  if (s.name == "mov") DecodeMov(s, d);
  return s.name == "cvt" || s.name == "mov";
}

}  // namespace pliant::standin
