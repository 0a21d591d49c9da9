#include "ral/cpu/library.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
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
  if (buffers[0] != result) std::copy_n(static_cast<const T*>(buffers[0]), size, result);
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

// The arguments of kAppend.
struct Appending {
  Appending(void* const* buffers, const int64_t* scalars)
      : buffers(buffers),
        row_bytes(scalars[0]),
        lines_per_start(scalars[1]),
        input_rows(scalars[2]),
        new_rows(scalars[3]),
        result_rows(scalars[4]),
        held(scalars[5]),
        length(scalars[6]) {}

  bool IsValid() const {
    return row_bytes >= 0 && lines_per_start > 0 && new_rows >= 0 && 0 <= held &&
           held <= input_rows && 0 <= length && length <= result_rows;
  }
  int64_t StartOf(int64_t line) const {
    const int64_t start = static_cast<const int64_t*>(buffers[1])[line / lines_per_start];
    return std::clamp<int64_t>(start, 0, std::min(held, length));
  }
  std::byte* Row(int buffer, int64_t row) const {
    return static_cast<std::byte*>(buffers[buffer]) + row * row_bytes;
  }

  void* const* buffers;
  int64_t row_bytes, lines_per_start, input_rows, new_rows, result_rows, held, length;
};

int32_t Append(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end,
               void* /*scratch*/, PliantFault* /*fault*/) {
  const Appending x(buffers, scalars);
  const bool in_place = buffers[0] == buffers[3];
  for (int64_t line = begin; line < end; ++line) {
    const int64_t first = line * x.result_rows;
    const int64_t start = x.StartOf(line);
    const int64_t added = std::min(x.new_rows, x.length - start);
    const int64_t zeros = (in_place ? x.length : x.result_rows) - start - added;
    if (!in_place) std::memcpy(x.Row(3, first), x.Row(0, line * x.input_rows), start * x.row_bytes);
    std::memcpy(x.Row(3, first + start), x.Row(2, line * x.new_rows), added * x.row_bytes);
    std::memset(x.Row(3, first + start + added), 0, zeros * x.row_bytes);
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
  if (function == LibraryFunction::kAppend) {
    if (launch.buffers.size() >= 4 && scalars.size() == 7 &&
        Appending(nullptr, scalars.data()).IsValid())
      return Append;
    return absl::InvalidArgumentError(
        "appending takes four buffers, and seven sizes that fit each other");
  }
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

void ForEachOverwrite(LibraryFunction function, const Launch& launch, int64_t element_bytes,
                      absl::FunctionRef<void(std::byte*, int64_t)> visit) {
  if (function == LibraryFunction::kAppend) {
    const Appending x(launch.buffers.data(), launch.scalars.data());
    for (int64_t line = 0; line < launch.work; ++line) {
      const int64_t start = x.StartOf(line);
      const int64_t rows = std::min(x.held, x.length) - start;
      if (rows > 0) visit(x.Row(0, line * x.input_rows + start), rows * x.row_bytes);
    }
    return;
  }
  const absl::Span<const int64_t> positions(static_cast<const int64_t*>(launch.buffers[1]),
                                            launch.scalars[4]);
  const int64_t run = launch.scalars[2] / std::max<int64_t>(launch.scalars[4], 1);
  for (const int64_t at : positions) {
    if (run == 0 || at < 0 || at > launch.scalars[1] - run) continue;
    visit(static_cast<std::byte*>(launch.buffers[0]) + at * element_bytes, run * element_bytes);
  }
}

}  // namespace pliant::ral::cpu
