// Numbers the devices of a driver that offers several kinds, not all of which can run the kernels.
#ifndef PLIANT_RAL_GPU_DEVICE_CHOICE_H_
#define PLIANT_RAL_GPU_DEVICE_CHOICE_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"

namespace pliant::ral::gpu {

struct Candidate {
  // `otherwise` continues a sentence that begins with the name.
  void Need(bool is_met, const auto&... otherwise) {
    if (!is_met) shortcomings.push_back(absl::StrCat(otherwise...));
  }
  void NeedFeatures(absl::Span<const std::string> needed, absl::Span<const std::string> offered);
  // Takes the most that one block may have, and needs what ral/gpu_kernel_abi.h promises.
  void NeedBlocks(int64_t threads, int64_t scratch_bytes);

  std::string name;
  int rank = 0;  // The higher come first.
  std::vector<std::string> shortcomings;
};

// The position of the usable candidate with that number. An error says why each of the others was
// passed over. `kind` is the driver's name.
absl::StatusOr<size_t> Choose(absl::string_view kind, absl::Span<const Candidate> candidates,
                              int number);

// The same among a driver's descriptions. `judge` makes a candidate of each.
template <typename Description>
absl::StatusOr<Description> Choose(absl::string_view kind, std::vector<Description> devices,
                                   int number, const auto& judge) {
  std::vector<Candidate> candidates(devices.size());
  std::ranges::transform(devices, candidates.begin(), judge);
  const absl::StatusOr<size_t> chosen = Choose(kind, candidates, number);
  if (!chosen.ok()) return chosen.status();
  return std::move(devices[*chosen]);
}

}  // namespace pliant::ral::gpu

#endif  // PLIANT_RAL_GPU_DEVICE_CHOICE_H_
