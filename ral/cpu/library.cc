#include "ral/cpu/library.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace pliant::ral::cpu {
namespace {

int32_t FindTrue(void* const* buffers, const int64_t* scalars, int64_t /*begin*/, int64_t /*end*/,
                 void* /*scratch*/, PliantFault* /*fault*/) {
  const auto call = FromScalars<TruePositions>(scalars);
  const auto* values = static_cast<const uint8_t*>(buffers[0]);
  auto* positions = static_cast<int64_t*>(buffers[1]);
  int64_t found = 0;
  for (int64_t i = 0; i < call.bools && found < call.positions; ++i) {
    positions[found] = i;
    found += values[i] != 0 ? 1 : 0;
  }
  return 0;
}

using enum Scatter::Combine;

template <typename T>
T Combine(Scatter::Combine combination, T old, T update) {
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

// How many updates each position has.
int64_t RunOf(const Scatter& call) { return call.updates / std::max<int64_t>(call.positions, 1); }

template <typename T>
int32_t Update(void* const* buffers, const int64_t* scalars, int64_t /*begin*/, int64_t /*end*/,
               void* /*scratch*/, PliantFault* /*fault*/) {
  const auto* positions = static_cast<const int64_t*>(buffers[1]);
  const auto* updates = static_cast<const T*>(buffers[2]);
  auto* result = static_cast<T*>(buffers[3]);
  const auto call = FromScalars<Scatter>(scalars);
  const int64_t size = call.elements;
  const Scatter::Combine combination = call.combine;
  if (buffers[0] != result) std::copy_n(static_cast<const T*>(buffers[0]), size, result);
  const int64_t run = RunOf(call);
  for (int64_t count = run > 0 ? call.positions : 0; count > 0; --count, updates += run) {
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

// An Append with its buffers.
struct Appending : Append {
  int64_t StartOf(int64_t line) const {
    const int64_t start = static_cast<const int64_t*>(buffers[1])[line / lines_per_start];
    return std::clamp<int64_t>(start, 0, std::min(held, length));
  }
  std::byte* Row(int buffer, int64_t row) const {
    return static_cast<std::byte*>(buffers[buffer]) + row * row_bytes;
  }

  void* const* buffers;
};

int32_t AddRows(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end,
                void* /*scratch*/, PliantFault* /*fault*/) {
  const Appending x = {FromScalars<Append>(scalars), buffers};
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

struct ScatterKernel {
  int dtype;
  PliantKernel kernel;
  int64_t element_bytes;
  Scatter::Combine last_combination = kMax;
};

// Null if the type is unknown, or cannot be combined in that way.
const ScatterKernel* FindScatter(const Scatter& call) {
  static constexpr ScatterKernel kKernels[] = {
      {1, Update<float>, 4},
      {2, Update<uint8_t>, 1},
      {3, Update<int8_t>, 1},
      {4, Update<uint16_t>, 2},
      {5, Update<int16_t>, 2},
      {6, Update<int32_t>, 4},
      {7, Update<int64_t>, 8},
      {9, Update<uint8_t>, 1, kReplace},
      {10, Update<uint16_t>, 2, kReplace},
      {11, Update<double>, 8},
      {12, Update<uint32_t>, 4},
      {13, Update<uint64_t>, 8},
      {16, Update<uint16_t>, 2, kReplace},
  };
  const ScatterKernel* entry = std::ranges::find(kKernels, call.dtype, &ScatterKernel::dtype);
  if (entry == std::end(kKernels)) return nullptr;
  return call.combine >= kReplace && call.combine <= entry->last_combination ? entry : nullptr;
}

absl::StatusOr<PliantKernel> Find(const Append& call, const Launch& launch) {
  if (launch.buffers.size() >= 4 && call.row_bytes >= 0 && call.lines_per_start > 0 &&
      call.new_rows >= 0 && 0 <= call.held && call.held <= call.input_rows && 0 <= call.length &&
      call.length <= call.result_rows) {
    return AddRows;
  }
  return absl::InvalidArgumentError("appending takes four buffers, and sizes that fit each other");
}

absl::StatusOr<PliantKernel> Find(const Scatter& call, const Launch& launch) {
  const ScatterKernel* found = FindScatter(call);
  if (found != nullptr && launch.buffers.size() >= 4 && launch.work <= 1) return found->kernel;
  return absl::InvalidArgumentError(
      "scattering takes four buffers, a known type, a way to combine that suits it, and one item");
}

absl::StatusOr<PliantKernel> Find(const TruePositions& /*call*/, const Launch& launch) {
  if (launch.buffers.size() >= 2 && launch.work <= 1) return FindTrue;
  return absl::InvalidArgumentError("finding true positions takes two buffers and one item");
}

absl::StatusOr<PliantKernel> Find(const ArgSort& call, const Launch& launch) {
  if (launch.buffers.size() >= 2 && call.count >= 0 && call.count <= call.length &&
      call.length <= launch.scratch_bytes / 8 && (call.inner > 0 || launch.work == 0)) {
    if (const PliantKernel kernel = FindSort(call.dtype, call.length)) return kernel;
  }
  return absl::InvalidArgumentError(
      "sorting takes two buffers, a known key type, a positive stride, a count up to the length, "
      "and 8 bytes of scratch for each key");
}

absl::StatusOr<PliantKernel> Find(const auto& /*call*/, const Launch& /*launch*/) {
  return absl::UnimplementedError("this device does not have that library function");
}

}  // namespace

absl::StatusOr<PliantKernel> FindLibraryKernel(const LibraryCall& call, const Launch& launch) {
  return std::visit([&](const auto& typed) { return Find(typed, launch); }, call);
}

void ForEachOverwrite(const LibraryCall& call, const Launch& launch,
                      absl::FunctionRef<void(std::byte*, int64_t)> visit) {
  if (!IsOneOf<Append, Scatter>(call) || !FindLibraryKernel(call, launch).ok() ||
      launch.buffers[0] != launch.buffers[3]) {
    return;
  }
  if (const auto* append = std::get_if<Append>(&call)) {
    const Appending x = {*append, launch.buffers.data()};
    for (int64_t line = 0; line < launch.work; ++line) {
      const int64_t start = x.StartOf(line);
      const int64_t rows = std::min(x.held, x.length) - start;
      if (rows > 0) visit(x.Row(0, line * x.input_rows + start), rows * x.row_bytes);
    }
    return;
  }
  const auto& scatter = std::get<Scatter>(call);
  const int64_t run = RunOf(scatter);
  const int64_t element_bytes = FindScatter(scatter)->element_bytes;
  for (int64_t i = 0; i < scatter.positions && run > 0; ++i) {
    const int64_t at = static_cast<const int64_t*>(launch.buffers[1])[i];
    if (at < 0 || at > scatter.elements - run) continue;
    visit(static_cast<std::byte*>(launch.buffers[0]) + at * element_bytes, run * element_bytes);
  }
}

}  // namespace pliant::ral::cpu
