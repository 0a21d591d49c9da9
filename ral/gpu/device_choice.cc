#include "ral/gpu/device_choice.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "ral/gpu/device_errors.h"
#include "ral/gpu_kernel_abi.h"

namespace pliant::ral::gpu {

void Candidate::NeedFeatures(absl::Span<const std::string> needed,
                             absl::Span<const std::string> offered) {
  for (const std::string& feature : needed)
    Need(std::ranges::count(offered, feature) > 0, "lacks ", feature);
}

void Candidate::NeedBlocks(int64_t threads, int64_t scratch_bytes) {
  Need(threads >= PLIANT_GPU_BLOCK_THREADS, "has no work-groups of ", PLIANT_GPU_BLOCK_THREADS);
  Need(scratch_bytes >= PLIANT_GPU_SCRATCH_BYTES, "has less than ", PLIANT_GPU_SCRATCH_BYTES,
       " bytes of local memory");
}

absl::StatusOr<size_t> Choose(absl::string_view kind, absl::Span<const Candidate> candidates,
                              int number) {
  std::vector<size_t> usable;
  std::string passed_over;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const auto& [name, rank, shortcomings] = candidates[i];
    if (shortcomings.empty()) {
      usable.push_back(i);
    } else {
      absl::StrAppend(&passed_over, "; ", name, " ", absl::StrJoin(shortcomings, ", "));
    }
  }
  if (usable.empty())
    return absl::FailedPreconditionError(absl::StrCat("no usable ", kind, " device", passed_over));
  const absl::Status status =
      CheckDeviceNumber(absl::StrCat("usable ", kind), number, usable.size());
  if (!status.ok()) return absl::Status(status.code(), absl::StrCat(status.message(), passed_over));
  std::ranges::sort(usable, {}, [&](size_t i) { return std::pair(-candidates[i].rank, i); });
  return usable[number];
}

}  // namespace pliant::ral::gpu
