// Counts the memory that one call needs, and refuses what would pass the limit.
#ifndef PLIANT_RUNTIME_MEMORY_MEMORY_BUDGET_H_
#define PLIANT_RUNTIME_MEMORY_MEMORY_BUDGET_H_

#include <array>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace pliant::runtime {

// It counts the sizes asked for and not those of the blocks that serve them, so whether a call fits
// never depends on the calls before it. Sizes must not be negative.
class MemoryBudget {
 public:
  enum Use { kArena, kPool, kOutputs, kWorkspace, kScratch, kStaging, kState, kUseCount };

  explicit MemoryBudget(int64_t limit) : limit_(limit), left_(limit) {}

  void Reset() { *this = MemoryBudget(limit_); }

  int64_t taken(Use use) const { return taken_[use]; }

  // `output` is the name of the output, for kOutputs.
  absl::Status Take(Use use, int64_t bytes, absl::string_view output = "") {
    if (bytes > left_) return Exceeded(use, bytes, output);
    GiveBack(use, -bytes);
    return absl::OkStatus();
  }

  void GiveBack(Use use, int64_t bytes) {
    taken_[use] -= bytes;
    left_ += bytes;
  }

  // For memory that all kernels share, which is as large as the most that any has asked for.
  absl::Status RaiseTo(Use use, int64_t bytes) {
    return bytes <= taken_[use] ? absl::OkStatus() : Take(use, bytes - taken_[use]);
  }

 private:
  absl::Status Exceeded(Use use, int64_t bytes, absl::string_view output) const;

  int64_t limit_;
  int64_t left_;
  std::array<int64_t, kUseCount> taken_ = {};
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_MEMORY_MEMORY_BUDGET_H_
