// Whether the process may take more memory. The answers heed `ulimit -v`, `ulimit -d` and strict
// overcommit, which make an allocation fail. A cgroup's limit does not do that, and does not count.
#ifndef PLIANT_PROTO_ADDRESS_SPACE_H_
#define PLIANT_PROTO_ADDRESS_SPACE_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace pliant::proto {

bool CanAllocate(size_t bytes);

// Goes before each large allocation on the way to a loaded model. It fails unless a margin would be
// left for the small ones that follow, since LLVM, the C library and a growing stack all end the
// process if one of theirs fails. `purpose` completes "out of memory for", as "the weights" does.
absl::Status RequireRoom(size_t bytes, absl::string_view purpose);

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_ADDRESS_SPACE_H_
