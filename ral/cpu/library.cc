#include "ral/cpu/library.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <type_traits>

namespace pliant::ral::cpu {
namespace {

// Each of these reads one key as a rank: an unsigned integer that orders as the key does.
using RankReader = uint64_t (*)(const void* keys, int64_t index);

constexpr uint64_t kMiddleRank = uint64_t{1} << 63;

template <typename T>
uint64_t UnsignedRank(const void* keys, int64_t index) {
  return static_cast<const T*>(keys)[index];
}

template <typename T>
uint64_t SignedRank(const void* keys, int64_t index) {
  return kMiddleRank + static_cast<const T*>(keys)[index];
}

uint64_t BoolRank(const void* keys, int64_t index) {
  return UnsignedRank<uint8_t>(keys, index) != 0 ? 1 : 0;
}

// The two zeros are equal, and so are all NaNs.
template <typename Bits, Bits kInfinity>
uint64_t FloatRank(const void* keys, int64_t index) {
  constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(Bits) - 1);
  const uint64_t bits = UnsignedRank<Bits>(keys, index);
  const uint64_t magnitude = bits & ~kSign;
  if (magnitude > kInfinity) return UINT64_MAX;
  return (bits & kSign) != 0 ? kMiddleRank - magnitude : kMiddleRank + magnitude;
}

RankReader FindRankReader(int64_t onnx_type) {
  struct Entry {
    int64_t onnx_type;
    RankReader reader;
  };
  static constexpr Entry kReaders[] = {
      {1, FloatRank<uint32_t, 0x7f800000>},
      {2, UnsignedRank<uint8_t>},
      {3, SignedRank<int8_t>},
      {4, UnsignedRank<uint16_t>},
      {5, SignedRank<int16_t>},
      {6, SignedRank<int32_t>},
      {7, SignedRank<int64_t>},
      {9, BoolRank},
      {10, FloatRank<uint16_t, 0x7c00>},
      {11, FloatRank<uint64_t, 0x7ff0000000000000>},
      {12, UnsignedRank<uint32_t>},
      {13, UnsignedRank<uint64_t>},
      {16, FloatRank<uint16_t, 0x7f80>},
  };
  for (const Entry& entry : kReaders) {
    if (entry.onnx_type == onnx_type) return entry.reader;
  }
  return nullptr;
}

int32_t ArgSort(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end,
                void* scratch, PliantFault* /*fault*/) {
  const RankReader read_rank = FindRankReader(scalars[0]);
  const int64_t length = scalars[1];
  const int64_t inner = scalars[2];
  const uint64_t flip = scalars[3] != 0 ? UINT64_MAX : 0;
  auto* order = static_cast<int64_t*>(scratch);
  for (int64_t item = begin; item < end; ++item) {
    const int64_t first = item / inner * length * inner + item % inner;
    // The output holds the ranks until the order is known.
    uint64_t* line = static_cast<uint64_t*>(buffers[1]) + first;
    for (int64_t i = 0; i < length; ++i) {
      line[i * inner] = read_rank(buffers[0], first + i * inner) ^ flip;
    }
    // Breaking ties by position makes this stable; std::stable_sort would allocate.
    std::iota(order, order + length, int64_t{0});
    std::sort(order, order + length, [&](int64_t a, int64_t b) {
      return line[a * inner] != line[b * inner] ? line[a * inner] < line[b * inner] : a < b;
    });
    for (int64_t i = 0; i < length; ++i) line[i * inner] = order[i];
  }
  return 0;
}

int32_t TruePositions(void* const* buffers, const int64_t* scalars, int64_t /*begin*/,
                      int64_t /*end*/, void* /*scratch*/, PliantFault* /*fault*/) {
  const auto* values = static_cast<const uint8_t*>(buffers[0]);
  auto* positions = static_cast<int64_t*>(buffers[1]);
  int64_t found = 0;
  for (int64_t i = 0; i < scalars[0] && found < scalars[1]; ++i) {
    positions[found] = i;
    found += values[i] != 0 ? 1 : 0;
  }
  return 0;
}

enum Combination : int64_t { kReplace, kSum, kProduct, kMin, kMax };

template <typename T>
T Combine(int64_t combination, T old, T update) {
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const bool is_nan = std::isnan(update);
  switch (combination) {
    case kSum:
      return static_cast<Wide>(old) + static_cast<Wide>(update);
    case kProduct:
      return static_cast<Wide>(old) * static_cast<Wide>(update);
    case kMin:
      return is_nan || update < old ? update : old;
    case kMax:
      return is_nan || update > old ? update : old;
    default:
      return update;
  }
}

template <typename T>
int32_t Scatter(void* const* buffers, const int64_t* scalars, int64_t /*begin*/, int64_t /*end*/,
                void* /*scratch*/, PliantFault* /*fault*/) {
  const auto* positions = static_cast<const int64_t*>(buffers[1]);
  const auto* updates = static_cast<const T*>(buffers[2]);
  auto* result = static_cast<T*>(buffers[3]);
  const int64_t size = scalars[1];
  const int64_t combination = scalars[3];
  std::copy_n(static_cast<const T*>(buffers[0]), size, result);
  for (int64_t i = 0, count = scalars[2]; i < count; ++i) {
    const int64_t at = positions[i];
    if (at >= 0 && at < size) result[at] = Combine(combination, result[at], updates[i]);
  }
  return 0;
}

PliantKernel FindScatter(int64_t onnx_type, int64_t combination) {
  struct Entry {
    int64_t onnx_type;
    PliantKernel kernel;
    int64_t last_combination = kMax;
  };
  static constexpr Entry kKernels[] = {
      {1, Scatter<float>},
      {2, Scatter<uint8_t>},
      {3, Scatter<int8_t>},
      {4, Scatter<uint16_t>},
      {5, Scatter<int16_t>},
      {6, Scatter<int32_t>},
      {7, Scatter<int64_t>},
      {9, Scatter<uint8_t>, kReplace},
      {10, Scatter<uint16_t>, kReplace},
      {11, Scatter<double>},
      {12, Scatter<uint32_t>},
      {13, Scatter<uint64_t>},
      {16, Scatter<uint16_t>, kReplace},
  };
  for (const Entry& entry : kKernels) {
    if (entry.onnx_type != onnx_type) continue;
    return combination >= kReplace && combination <= entry.last_combination ? entry.kernel
                                                                            : nullptr;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<PliantKernel> FindLibraryKernel(LibraryFunction function, const Launch& launch) {
  const absl::Span<const int64_t> scalars = launch.scalars;
  if (function == LibraryFunction::kScatter) {
    if (launch.buffers.size() >= 4 && scalars.size() == 4 && launch.work <= 1) {
      if (const PliantKernel kernel = FindScatter(scalars[0], scalars[3])) return kernel;
    }
    return absl::InvalidArgumentError(
        "scattering takes four buffers, a known type, two counts, a way to combine that suits the "
        "type, and one item");
  }
  if (function == LibraryFunction::kTruePositions) {
    if (launch.buffers.size() >= 2 && scalars.size() == 2 && launch.work <= 1) return TruePositions;
    return absl::InvalidArgumentError(
        "finding true positions takes two buffers, two scalars and one item");
  }
  if (launch.buffers.size() >= 2 && scalars.size() == 4 && FindRankReader(scalars[0]) != nullptr &&
      scalars[1] >= 0 && scalars[1] <= launch.scratch_bytes / 8 &&
      (scalars[2] > 0 || launch.work == 0)) {
    return ArgSort;
  }
  return absl::InvalidArgumentError(
      "sorting takes two buffers, a known key type, a length, a positive stride, a direction and "
      "8 bytes of scratch for each key");
}

}  // namespace pliant::ral::cpu
