#include "ral/scratchpad/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

// Each operation rounds by itself, as the instructions say.
#pragma clang fp contract(off)

namespace pliant::ral::scratchpad {
namespace {

using enum Opcode;

template <typename T>
T Read(const std::byte* elements, int64_t i) {
  T x;
  std::memcpy(&x, elements + i * sizeof x, sizeof x);
  return x;
}

template <typename T>
void Write(std::byte* elements, int64_t i, T x) {
  std::memcpy(elements + i * sizeof x, &x, sizeof x);
}

// Applies a function whose operands have these types. Its result is cut to the type `Result`.
template <typename Result, typename... Types, typename Function>
Lanes Each(Function /*function*/) {
  return [](std::byte* result, const std::byte* const* operands, int64_t count) {
    [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
      const std::array sources = {operands[kPositions]...};
      for (int64_t i = 0; i < count; ++i)
        Write(result, i, static_cast<Result>(Function()(Read<Types>(sources[kPositions], i)...)));
    }(std::index_sequence_for<Types...>());
  };
}

Lanes WithType(Type type, const auto& find) {
  switch (type) {
    case Type::kU8:  // NOLINT(bugprone-branch-clone): the types differ.
      return find(uint8_t());
    case Type::kI8:
      return find(int8_t());
    case Type::kU16:
      return find(uint16_t());
    case Type::kI16:
      return find(int16_t());
    case Type::kU32:
      return find(uint32_t());
    case Type::kI32:
      return find(int32_t());
    case Type::kU64:
      return find(uint64_t());
    case Type::kI64:
      return find(int64_t());
    case Type::kF16:
      return find(_Float16());
    case Type::kF32:
      return find(float());
    case Type::kF64:
      return find(double());
  }
  return nullptr;
}

template <typename From, typename To>
To Converted(From x) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const double wide = x;
    if (std::isnan(wide)) return 0;
    if (wide <= static_cast<double>(Limits::min())) return Limits::min();
    if (wide >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

template <typename T>
Lanes OfIntegers(Opcode opcode) {
  using U = uint64_t;
  constexpr U kShifts = 8 * sizeof(T) - 1;
  switch (opcode) {
    case kAdd:
      return Each<T, T, T>([](U x, U y) { return x + y; });
    case kSub:
      return Each<T, T, T>([](U x, U y) { return x - y; });
    case kMul:
      return Each<T, T, T>([](U x, U y) { return x * y; });
    case kDiv:
      return Each<T, T, T>([](T x, T y) {
        return y == 0 ? 0 : std::cmp_equal(y, -1) ? -static_cast<U>(x) : static_cast<U>(x / y);
      });
    case kRem:
      return Each<T, T, T>([](T x, T y) { return y == 0 || std::cmp_equal(y, -1) ? 0 : x % y; });
    case kMin:
      return Each<T, T, T>([](T x, T y) { return std::min(x, y); });
    case kMax:
      return Each<T, T, T>([](T x, T y) { return std::max(x, y); });
    case kAnd:
      return Each<T, T, T>([](T x, T y) { return x & y; });
    case kOr:
      return Each<T, T, T>([](T x, T y) { return x | y; });
    case kXor:
      return Each<T, T, T>([](T x, T y) { return x ^ y; });
    case kShl:
      return Each<T, T, T>([](U x, U y) { return x << (y & kShifts); });
    case kShr:
      return Each<T, T, T>([](T x, U y) { return x >> (y & kShifts); });
    default:
      return nullptr;
  }
}

template <typename T>
Lanes OfFloats(Opcode opcode) {
  switch (opcode) {
    case kNeg:
      return Each<T, T>([](T x) { return -x; });
    case kAbs:
      return Each<T, T>([](T x) { return std::abs(x); });
    case kSqrt:
      return Each<T, T>([](T x) { return std::sqrt(x); });
    case kFloor:
      return Each<T, T>([](T x) { return std::floor(x); });
    case kCeil:
      return Each<T, T>([](T x) { return std::ceil(x); });
    case kRound:
      return Each<T, T>([](T x) { return std::nearbyint(x); });
    case kAdd:
      return Each<T, T, T>([](T x, T y) { return x + y; });
    case kSub:
      return Each<T, T, T>([](T x, T y) { return x - y; });
    case kMul:
      return Each<T, T, T>([](T x, T y) { return x * y; });
    case kDiv:
      return Each<T, T, T>([](T x, T y) { return x / y; });
    case kMin:
      return Each<T, T, T>([](T x, T y) { return std::isnan(y) || y < x ? y : x; });
    case kMax:
      return Each<T, T, T>([](T x, T y) { return std::isnan(y) || x < y ? y : x; });
    case kFma:
      return Each<T, T, T, T>([](T x, T y, T z) { return std::fma(x, y, z); });
    default:
      return nullptr;
  }
}

template <typename T>
Lanes OfNumbers(Opcode opcode) {
  switch (opcode) {
    case kEq:
      return Each<uint8_t, T, T>([](T x, T y) { return x == y; });
    case kNe:
      return Each<uint8_t, T, T>([](T x, T y) { return x != y; });
    case kLt:
      return Each<uint8_t, T, T>([](T x, T y) { return x < y; });
    case kLe:
      return Each<uint8_t, T, T>([](T x, T y) { return x <= y; });
    default:
      if constexpr (std::is_integral_v<T>) {
        return OfIntegers<T>(opcode);
      } else {
        return OfFloats<T>(opcode);
      }
  }
}

// A row's sums are taken by themselves, a few columns at a time, and then join those in `c`.
template <typename Sum, typename Left, typename Right>
void AddProductOf(std::byte* c, const std::byte* a, const std::byte* b, int64_t rows,
                  int64_t columns, int64_t depth) {
  const auto add_columns = [&]<int64_t kCount>(int64_t first) {
    for (int64_t row = 0; row < rows; ++row) {
      std::array<Sum, kCount> sums = {};
      for (int64_t step = 0; step < depth; ++step) {
        const Sum x = Read<Left>(a, row * depth + step);
#pragma clang loop unroll(full)
        for (int64_t j = 0; j < kCount; ++j)
          sums[j] += x * static_cast<Sum>(Read<Right>(b, step * columns + first + j));
      }
      for (int64_t j = 0, at = row * columns + first; j < kCount; ++j, ++at)
        Write<Sum>(c, at, Read<Sum>(c, at) + sums[j]);
    }
  };
  int64_t first = 0;
  for (; first + 32 <= columns; first += 32) add_columns.template operator()<32>(first);
  for (; first < columns; ++first) add_columns.template operator()<1>(first);
}

}  // namespace

Lanes FindLanes(Opcode opcode, Type type, Type result) {
  return WithType(type, [&]<typename T>(T) -> Lanes {
    if (opcode == kMove) return Each<T, T>([](T x) { return x; });
    if (opcode == kSelect)
      return Each<T, uint8_t, T, T>([](uint8_t test, T x, T y) { return test != 0 ? x : y; });
    if (opcode == kConvert)
      return WithType(result, []<typename To>(To) {
        return Each<To, T>([](T x) { return Converted<T, To>(x); });
      });
    if constexpr (std::is_same_v<T, _Float16>) {
      return nullptr;
    } else {
      return OfNumbers<T>(opcode);
    }
  });
}

void AddProduct(Type type, std::byte* c, const std::byte* a, const std::byte* b, int64_t rows,
                int64_t columns, int64_t depth) {
  (type == Type::kF32 ? AddProductOf<float, float, float>
                      : AddProductOf<uint32_t, uint8_t, int8_t>)(c, a, b, rows, columns, depth);
}

}  // namespace pliant::ral::scratchpad
