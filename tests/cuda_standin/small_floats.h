// Converts between the float formats and their bits.
#ifndef PLIANT_TESTS_CUDA_STANDIN_SMALL_FLOATS_H_
#define PLIANT_TESTS_CUDA_STANDIN_SMALL_FLOATS_H_

#include <bit>
#include <cmath>
#include <cstdint>

namespace pliant::standin {

inline constexpr uint16_t kSmallNan = 0x7FFF;

inline float FromF16(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline float FromBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// These two round to the nearest, and ties to even.
inline uint16_t ToF16(float x) {
  return std::isnan(x) ? kSmallNan : std::bit_cast<uint16_t>(static_cast<_Float16>(x));
}
inline uint16_t ToBf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? kSmallNan : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Rounding the result to 16 bits gives what rounding `x` itself would.
inline float RoundToOdd(long double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x));
  return std::bit_cast<float>(toward_zero | 1);
}

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_SMALL_FLOATS_H_
