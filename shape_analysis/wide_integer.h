// 128-bit arithmetic, in which reasoning about int64 values does not overflow.
#ifndef PLIANT_SHAPE_ANALYSIS_WIDE_INTEGER_H_
#define PLIANT_SHAPE_ANALYSIS_WIDE_INTEGER_H_

#include <cstdint>
#include <limits>

namespace pliant::shape {

using Wide = __int128_t;

inline constexpr int64_t kInt64Min = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();

// Where products saturate. It leaves room to add a few such numbers.
inline constexpr Wide kInfinity = Wide{1} << 120;

inline Wide Abs(Wide a) { return a < 0 ? -a : a; }
inline bool FitsInt64(Wide a) { return a >= kInt64Min && a <= kInt64Max; }

// Whether `a` is so near the ends of int64 that adding a dim to it may overflow.
inline bool IsHuge(Wide a) { return Abs(a) >= Wide{1} << 61; }

inline Wide SaturatingMul(Wide a, Wide b) {
  if ((IsHuge(a) || IsHuge(b)) && b != 0 && Abs(a) > kInfinity / Abs(b)) {
    return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  }
  const Wide product = a * b;
  if (Abs(product) <= kInfinity) return product;
  return product < 0 ? -kInfinity : kInfinity;
}

// `b` is not 0.
inline Wide FloorQuotient(Wide a, Wide b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
inline Wide FloorRemainder(Wide a, Wide b) { return a - b * FloorQuotient(a, b); }

// Never negative, and 0 only if both are.
inline Wide Gcd(Wide a, Wide b) {
  while (b != 0) {
    const Wide rest = a % b;
    a = b;
    b = rest;
  }
  return Abs(a);
}

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_WIDE_INTEGER_H_
