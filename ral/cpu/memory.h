// Host memory for buffers and scratch.
#ifndef PLIANT_RAL_CPU_MEMORY_H_
#define PLIANT_RAL_CPU_MEMORY_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant::ral::cpu {

// On which side of a block, if any, an inaccessible page lies.
enum class Guard { kNone, kAfter, kBefore };

// A large block asks for huge pages. A guarded block is filled with 0xFF and exactly flush against
// its page, so with kAfter it is only as aligned as its size is.
absl::StatusOr<std::unique_ptr<Buffer>> AllocateHostMemory(size_t bytes, Guard guard);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_MEMORY_H_
