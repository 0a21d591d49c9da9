// Finds the commands that need a barrier before them.
#ifndef PLIANT_RAL_VULKAN_HAZARDS_H_
#define PLIANT_RAL_VULKAN_HAZARDS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace pliant::ral::vulkan {

// A range of the device's addresses that a command uses.
struct Access {
  uint64_t address = 0;
  uint64_t bytes = 0;
  bool writes = false;
};

inline constexpr Access kAnyAccess = {0, UINT64_MAX, true};

class Hazards {
 public:
  // Takes the next command. Says whether it must wait for one since the last barrier, because one
  // of the two writes what the other uses. The caller then records a barrier.
  bool NeedsBarrier(absl::Span<const Access> command);
  // After a barrier that the caller has recorded of its own accord.
  void Clear() { pending_.clear(); }

 private:
  std::vector<Access> pending_;
};

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_HAZARDS_H_
