// Instructions that compute on integers, bits, predicates and floats.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/cuda_standin/decoder.h"
#include "tests/cuda_standin/elementwise.h"
#include "tests/cuda_standin/small_floats.h"

namespace pliant::standin {
namespace {

struct Operation {
  // A letter for the result and for each source: t for the instruction's type, w for one twice as
  // wide, u for 32 bits, and p for a predicate.
  std::string_view signature;
  Handler run = nullptr;
  std::optional<uint32_t> constant;  // One more source
};

// A comparison is the set of these for which it is true.
enum Order : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

std::optional<uint32_t> TakeComparison(Statement& s) {
  const int index = s.TakeOneOf(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (index >= 0) return index + 1;
  const int unsigned_index = s.TakeOneOf({"lo", "ls", "hi", "hs"});
  if (unsigned_index < 0) return std::nullopt;
  constexpr uint32_t kSets[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kSets[unsigned_index];
}

template <typename T>
Operation Comparison(Statement& s) {
  const std::optional<uint32_t> orders = TakeComparison(s);
  if (!orders) return {};
  return {"ptt", Map([](T a, T b, uint32_t set) -> uint32_t {
            return (set & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered)) != 0;
          }),
          orders};
}

uint32_t Permute(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> 4 * i;
    uint32_t byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xFF;
    if (selector & 8) byte = byte & 0x80 ? 0xFF : 0;
    result |= byte << 8 * i;
  }
  return result;
}

uint32_t LookUpBits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

Operation WordOperation(Statement& s) {
  using U = uint32_t;
  if (s.name == "prmt") return {"tttt", Map([](U a, U b, U c) { return Permute(a, b, c); })};
  if (s.name == "lop3") {
    return {"ttttt", Map([](U a, U b, U c, U table) { return LookUpBits(a, b, c, table); })};
  }
  if (s.name != "shf") return {};
  const int direction = s.TakeOneOf({"l", "r"});
  const int mode = s.TakeOneOf({"clamp", "wrap"});
  if (direction < 0 || mode < 0) return {};
  return {"tttt", Map([](U a, U b, U c, U how) -> U {
            const U count = how & 1 ? c & 31 : std::min(c, 32U);
            return (uint64_t{b} << 32 | a) >> (how & 2 ? count : 32 - count);
          }),
          2 * direction + mode};
}

template <typename U>
U ShiftLeft(U a, uint32_t count) {
  return count < 8 * sizeof(U) ? a << count : 0;
}

template <typename T>
T ShiftRight(T a, uint32_t count) {
  constexpr uint32_t kLast = 8 * sizeof(T) - 1;
  return std::is_signed_v<T> || count <= kLast ? a >> std::min(count, kLast) : 0;
}

// Those whose low bits depend only on the sources' low bits, so that they can work on whole cells.
template <typename U>
Operation CellOperation(Statement& s) {
  const std::string_view name = s.name;
  if (name == "add") return {"ttt", Map([](U a, U b) { return a + b; })};
  if (name == "sub") return {"ttt", Map([](U a, U b) { return a - b; })};
  if (name == "neg") return {"tt", Map([](U a) { return -a; })};
  if (name == "mul" && s.Take("lo")) return {"ttt", Map([](U a, U b) { return a * b; })};
  if (name == "mad" && s.Take("lo")) return {"tttt", Map([](U a, U b, U c) { return a * b + c; })};
  if (name == "and") return {"ttt", Map([](U a, U b) { return a & b; })};
  if (name == "or") return {"ttt", Map([](U a, U b) { return a | b; })};
  if (name == "xor") return {"ttt", Map([](U a, U b) { return a ^ b; })};
  if (name == "not" && s.types[0] == kPred) return {"tt", Map([](U a) { return a ^ 1; })};
  if (name == "not") return {"tt", Map([](U a) { return ~a; })};
  if (name == "shl") return {"ttu", Map([](U a, uint32_t b) { return ShiftLeft(a, b); })};
  if (name == "selp") return {"tttp", Map([](U a, U b, uint32_t p) { return p ? a : b; })};
  if (s.types[0].bits < 32) return {};
  if (name == "popc") return {"ut", Map([](U a) { return std::popcount(a); })};
  if (name == "clz") return {"ut", Map([](U a) { return std::countl_zero(a); })};
  if (name == "brev") return {"tt", Map([](U a) { return __builtin_elementwise_bitreverse(a); })};
  if (name == "bfi") {
    return {"tttuu", Map([](U a, U b, uint8_t position, uint8_t length) {
              const U field = ShiftLeft<U>(ShiftLeft<U>(1, length) - 1, position);
              return (ShiftLeft(a, position) & field) | (b & ~field);
            })};
  }
  return sizeof(U) == 4 ? WordOperation(s) : Operation{};
}

// `Wide` has twice the bits of `T`.
template <typename T, typename Wide>
Operation IntegerOperation(Statement& s) {
  using U = std::make_unsigned_t<T>;
  const std::string_view name = s.name;
  if (name == "setp") return Comparison<T>(s);
  if (name == "min") return {"ttt", Map([](T a, T b) -> T { return std::min(a, b); })};
  if (name == "max") return {"ttt", Map([](T a, T b) -> T { return std::max(a, b); })};
  if (name == "abs") return {"tt", Map([](T a) -> T { return a < 0 ? -static_cast<U>(a) : a; })};
  if (name == "shr") return {"ttu", Map([](T a, uint32_t b) { return ShiftRight(a, b); })};
  // Division by zero gives an unspecified value, and no division traps.
  if (name == "div") {
    return {"ttt", Map([](T a, T b) -> T {
              if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -static_cast<U>(a);
              return b == 0 ? -1 : a / b;
            })};
  }
  if (name == "rem") {
    return {"ttt", Map([](T a, T b) -> T {
              if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0;
              return b == 0 ? -1 : a % b;
            })};
  }
  if (name == "mul" && s.Take("hi")) {
    return {"ttt", Map([](T a, T b) -> T { return Wide{a} * b >> 8 * sizeof(T); })};
  }
  if constexpr (sizeof(T) < 8) {
    using Sum = std::make_unsigned_t<Wide>;
    if (name == "mul" && s.Take("wide")) return {"wtt", Map([](T a, T b) { return Wide{a} * b; })};
    if (name == "mad" && s.Take("wide")) {
      return {"wttw", Map([](T a, T b, Sum c) -> Sum { return Wide{a} * b + c; })};
    }
  }
  if (name == "bfe") {
    return {"ttuu", Map([](T a, uint8_t position, uint8_t length) -> T {
              if (length == 0) return 0;
              const int above = std::max<int>(0, static_cast<int>(8 * sizeof(T)) - length);
              return ShiftRight<T>(ShiftLeft<U>(ShiftRight(a, position), above), above);
            })};
  }
  return {};
}

template <typename T>
T Extreme(T a, T b, bool greatest, bool keeps_nan) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == keeps_nan ? a : b;
  const bool less = a == b ? std::signbit(a) : a < b;
  return less == greatest ? b : a;
}

// Only rounding to the nearest is supported, and no .ftz. The only approximation is ex2.
template <typename T>
Operation FloatOperation(Statement& s) {
  const std::string_view name = s.name;
  if (name == "setp") return Comparison<T>(s);
  if (name == "neg") return {"tt", Map([](T a) { return -a; })};
  if (name == "abs") return {"tt", Map([](T a) { return std::abs(a); })};
  if (name == "copysign") return {"ttt", Map([](T a, T b) { return std::copysign(b, a); })};
  if (name == "min" || name == "max") {
    return {"ttt", Map([](T a, T b, uint32_t how) { return Extreme(a, b, how & 1, how & 2); }),
            (name == "max") + 2 * s.Take("NaN")};
  }
  if (name == "testp") {
    const int test =
        s.TakeOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    if (test < 0) return {};
    return {"pt", Map([](T a, uint32_t which) {
              const bool subnormal = std::fpclassify(a) == FP_SUBNORMAL;
              const bool answers[] = {std::isfinite(a),
                                      std::isinf(a),
                                      !std::isnan(a),
                                      std::isnan(a),
                                      std::isfinite(a) && !subnormal,
                                      subnormal};
              return answers[which];
            }),
            test};
  }
  if (name == "ex2" && s.Take("approx")) return {"tt", Map([](T a) { return std::exp2(a); })};
  const bool rounds = s.Take("rn");
  if (name == "add") return {"ttt", Map([](T a, T b) { return a + b; })};
  if (name == "sub") return {"ttt", Map([](T a, T b) { return a - b; })};
  if (name == "mul") return {"ttt", Map([](T a, T b) { return a * b; })};
  if (!rounds) return {};
  if (name == "fma") return {"tttt", Map([](T a, T b, T c) { return std::fma(a, b, c); })};
  if (name == "div") return {"ttt", Map([](T a, T b) { return a / b; })};
  if (name == "rcp") return {"tt", Map([](T a) { return 1 / a; })};
  if (name == "sqrt") return {"tt", Map([](T a) { return std::sqrt(a); })};
  return {};
}

// For a 16-bit float, the operation is on doubles.
Operation Choose(Statement& s, Type type) {
  if (type.is_float() && s.name != "selp") {
    return type == kF32 ? FloatOperation<float>(s) : FloatOperation<double>(s);
  }
  const Operation any = type.bits == 64 ? CellOperation<uint64_t>(s) : CellOperation<uint32_t>(s);
  if (any.run || type.bits < 16) return any;
  if (type.kind == Type::kSigned) {
    if (type.bits == 16) return IntegerOperation<int16_t, int32_t>(s);
    if (type.bits == 32) return IntegerOperation<int32_t, int64_t>(s);
    return IntegerOperation<int64_t, __int128_t>(s);
  }
  if (type.bits == 16) return IntegerOperation<uint16_t, uint32_t>(s);
  if (type.bits == 32) return IntegerOperation<uint32_t, uint64_t>(s);
  return IntegerOperation<uint64_t, __uint128_t>(s);
}

// `type` is not packed, and the first of `operands` is the result.
void EmitScalar(Decoder& d, const Operation& operation, Type type, std::vector<Operand> operands) {
  const Operand result = operands[0];
  const bool through_doubles = type == kF16 || type == kBf16;
  const bool narrows = through_doubles && operation.signature[0] == 't';
  for (size_t i = 1; through_doubles && i < operands.size(); ++i) {
    const Handler widen = type == kF16 ? Map([](uint16_t a) -> double { return FromF16(a); })
                                       : Map([](uint16_t a) -> double { return FromBf16(a); });
    operands[i] = d.Compute(widen, 64, {operands[i]});
  }
  if (narrows) operands[0] = d.Temporary(64);
  if (operation.constant) operands.push_back(d.Constant(*operation.constant, 32));
  d.Emit(operation.run, operands);
  if (!narrows) return;
  d.Emit(type == kF16 ? Map([](double a) { return ToF16(RoundToOdd(a)); })
                      : Map([](double a) { return ToBf16(RoundToOdd(a)); }),
         {result, operands[0]});
}

void EmitPacked(Statement& s, Decoder& d, const Operation& operation, std::vector<Operand> lower) {
  const Type type = {s.types[0].kind, 16};
  const Operand result = lower[0];
  const bool compares = operation.signature[0] == 'p';
  std::vector<Operand> upper = {compares ? d.Out(s.arguments[0].back(), kPred) : d.Temporary(16)};
  if (!compares) lower[0] = d.Temporary(16);
  for (size_t i = 1; i < lower.size(); ++i) upper.push_back(d.Compute(UpperHalf(), 16, {lower[i]}));
  EmitScalar(d, operation, type, upper);
  EmitScalar(d, operation, type, lower);
  if (!compares) d.Emit(JoinHalves(), {result, lower[0], upper[0]});
}

}  // namespace

bool DecodeArithmetic(Statement& s, Decoder& d) {
  if (s.types.size() != 1) return false;
  const Type type = s.types[0];
  const Operation operation = Choose(s, type);
  if (!operation.run) return false;
  if (!d.Expect(1, operation.signature.size())) return true;
  std::vector<Operand> operands;
  for (size_t i = 0; i < s.arguments.size(); ++i) {
    const char letter = operation.signature[i];
    Type own = letter == 'p' ? kPred : letter == 'u' ? kB32 : type;
    if (letter == 'w') own.bits *= 2;
    if (s.arguments[i].size() != (type.packed && letter == 'p' ? 2 : 1)) d.Fail("unknown form");
    operands.push_back(i == 0 ? d.Out(s.arguments[i][0], own) : d.In(s.arguments[i][0], own));
  }
  if (type.packed) {
    EmitPacked(s, d, operation, operands);
  } else {
    EmitScalar(d, operation, type, operands);
  }
  return true;
}

}  // namespace pliant::standin
