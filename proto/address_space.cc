#include "proto/address_space.h"

#include <sys/mman.h>

#include <cstdint>

#include "absl/strings/str_cat.h"

namespace pliant::proto {
namespace {

// A thread for which malloc could not make an arena takes a whole page for each allocation.
constexpr size_t kMarginBytes = 8 << 20;

}  // namespace

bool CanAllocate(size_t bytes) {
  // Only strict overcommit ignores MAP_NORESERVE. No page is touched.
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (trial == MAP_FAILED) return false;
  munmap(trial, bytes);
  return true;
}

absl::Status RequireRoom(size_t bytes, absl::string_view purpose) {
  if (bytes <= SIZE_MAX - kMarginBytes && CanAllocate(bytes + kMarginBytes)) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory for ", purpose, ": the process has less than the ",
      (bytes >> 20) + (kMarginBytes >> 20) + (bytes % (1 << 20) != 0 ? 1 : 0),
      " MiB left that it needs; raise its limit on address space, such as `ulimit -v`"));
}

}  // namespace pliant::proto
