#include "ral/cpu/library.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "ral/cpu/sort.h"

namespace pliant::ral::cpu {
namespace {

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
  const int64_t run = scalars[2] / std::max<int64_t>(scalars[4], 1);
  for (int64_t count = run > 0 ? scalars[4] : 0; count > 0; --count, updates += run) {
    const int64_t at = *positions++;
    if (at < 0 || at > size - run) continue;
    if (run == 1) {
      result[at] = Combine(combination, result[at], *updates);
    } else if (combination == kReplace) {
      std::copy_n(updates, run, result + at);
    } else if (combination == kSum) {
      std::transform(updates, updates + run, result + at, result + at,
                     [](T update, T old) { return Combine(kSum, old, update); });
    } else {
      for (int64_t i = 0; i < run; ++i)
        result[at + i] = Combine(combination, result[at + i], updates[i]);
    }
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
    if (launch.buffers.size() >= 4 && scalars.size() == 5 && launch.work <= 1) {
      if (const PliantKernel kernel = FindScatter(scalars[0], scalars[3])) return kernel;
    }
    return absl::InvalidArgumentError(
        "scattering takes four buffers, a known type, two counts, a way to combine that suits the "
        "type, a count of positions, and one item");
  }
  if (function == LibraryFunction::kTruePositions) {
    if (launch.buffers.size() >= 2 && scalars.size() == 2 && launch.work <= 1) return TruePositions;
    return absl::InvalidArgumentError(
        "finding true positions takes two buffers, two scalars and one item");
  }
  if (launch.buffers.size() >= 2 && scalars.size() == 5 && scalars[4] >= 0 &&
      scalars[4] <= scalars[1] && scalars[1] <= launch.scratch_bytes / 8 &&
      (scalars[2] > 0 || launch.work == 0)) {
    if (const PliantKernel kernel = FindSort(scalars[0], scalars[1])) return kernel;
  }
  return absl::InvalidArgumentError(
      "sorting takes two buffers, a known key type, a length, a positive stride, a direction, a "
      "count up to the length, and "
      "8 bytes of scratch for each key");
}

}  // namespace pliant::ral::cpu
