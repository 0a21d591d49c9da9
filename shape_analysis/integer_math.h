// The one definition of checked int64 arithmetic on dims, for the compiler and the runtime.
//
// A result is absent if it overflows or divides by zero.
#ifndef PLIANT_SHAPE_ANALYSIS_INTEGER_MATH_H_
#define PLIANT_SHAPE_ANALYSIS_INTEGER_MATH_H_

#include <cstdint>
#include <optional>

namespace pliant::shape {

inline std::optional<int64_t> CheckedAdd(int64_t a, int64_t b) {
  int64_t result = 0;
  return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
}

inline std::optional<int64_t> CheckedSub(int64_t a, int64_t b) {
  int64_t result = 0;
  return __builtin_sub_overflow(a, b, &result) ? std::nullopt : std::optional(result);
}

inline std::optional<int64_t> CheckedMul(int64_t a, int64_t b) {
  int64_t result = 0;
  return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
}

// Rounds toward negative infinity.
inline std::optional<int64_t> CheckedFloorDiv(int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return CheckedSub(0, a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// The remainder of CheckedFloorDiv: it has the sign of `b`.
inline std::optional<int64_t> CheckedMod(int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// The size that two dims broadcast to. Whether they are compatible is checked separately.
inline int64_t BroadcastDims(int64_t a, int64_t b) { return a == 1 ? b : a; }

}  // namespace pliant::shape

#endif  // PLIANT_SHAPE_ANALYSIS_INTEGER_MATH_H_
