// What the machine that this process runs on can do.
#ifndef PLIANT_RAL_CPU_HOST_H_
#define PLIANT_RAL_CPU_HOST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace pliant::ral::cpu {

// "x86_64" or "aarch64".
absl::string_view HostArchitecture();

// Fails, naming what is missing, unless this CPU is of `architecture` and has all `features`, which
// are in LLVM's spelling. For AMX it also asks Linux, once, to let this process use the tiles.
absl::Status CheckHostSupports(absl::string_view architecture,
                               absl::Span<const std::string> features);

// The tightest CPU quota of this process's cgroups (v1 or v2) and their ancestors, rounded up to
// whole CPUs. /proc and /sys are looked for under `root`.
std::optional<int> CgroupCpuLimit(const std::string& root = "");

// The physical memory, or the tightest memory limit of those cgroups if that is less.
int64_t MemoryBytes(const std::string& root = "");

// The number of threads to use for a request. 0 asks for the process's CPUs, as affinity.h finds
// them, or for the quota if that is less. No request gets more than those CPUs: further threads
// could only take turns.
int ThreadCount(int requested);

struct Cgroup {
  std::string folder;  // It need not exist.
  bool version2 = false;
};

// This process's cgroups that may have the controller, such as "memory", and those of their
// ancestors that a mount shows. /proc and the mounts are looked for under `root`.
std::vector<Cgroup> CgroupsOf(const std::string& root, const std::string& controller);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_HOST_H_
