#include "ral/cpu/host.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "ral/cpu/affinity.h"

namespace pliant::ral::cpu {
namespace {

// The quota of one cgroup. "max", -1 and a missing file all mean that there is none.
std::optional<int> ReadQuota(const std::string& folder, bool version2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (version2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max());
}

// Under v1, this is the tightest limit of the cgroup and its ancestors, even of those that no mount
// shows. 0 if there is none.
int64_t ReadHierarchicalMemoryLimit(const std::string& folder) {
  std::ifstream statistics(folder + "/memory.stat");
  std::string name;
  for (int64_t value = 0; statistics >> name >> value;) {
    if (name == "hierarchical_memory_limit") return value;
  }
  return 0;
}

llvm::StringMap<bool> FindFeatures() {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
#if defined(__aarch64__)
  // LLVM does not look for these.
  features["dotprod"] = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  features["i8mm"] = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  features["bf16"] = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#endif
  return features;
}

// Linux ends a process that uses AMX's tiles without asking. Its permission covers all threads, and
// the children of a fork. It refuses if a thread's alternate signal stack could not hold the tiles.
bool MayUseTiles() {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  static const bool kIsPermitted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return kIsPermitted;
#else
  return false;
#endif
}

}  // namespace

absl::string_view HostArchitecture() {
#if defined(__x86_64__)
  return "x86_64";
#elif defined(__aarch64__)
  return "aarch64";
#else
#error "Pliant runs on x86-64 and AArch64"
#endif
}

absl::Status CheckHostSupports(absl::string_view architecture,
                               absl::Span<const std::string> features) {
  if (architecture != HostArchitecture()) {
    return absl::FailedPreconditionError(absl::StrCat("the code is for the ", architecture,
                                                      " architecture, but this CPU is ",
                                                      HostArchitecture()));
  }
  static const auto* const kPresent = new llvm::StringMap<bool>(FindFeatures());
  std::vector<absl::string_view> missing;
  for (const std::string& feature : features) {
    if (!kPresent->lookup(feature)) missing.emplace_back(feature);
  }
  if (!missing.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the code needs instructions that this CPU lacks: ", absl::StrJoin(missing, ", ")));
  }
  // The permission makes signal frames larger, so it is asked for only when it would be used.
  const auto is_amx = [](const std::string& feature) { return absl::StartsWith(feature, "amx-"); };
  if (std::ranges::any_of(features, is_amx) && !MayUseTiles()) {
    return absl::FailedPreconditionError(
        "the code needs AMX, which Linux does not permit this process to use");
  }
  return absl::OkStatus();
}

std::optional<int> CgroupCpuLimit(const std::string& root) {
  std::optional<int> limit;
  for (const auto& [folder, version2] : CgroupsOf(root, "cpu")) {
    const std::optional<int> quota = ReadQuota(folder, version2);
    if (quota) limit = std::min(*quota, limit.value_or(*quota));
  }
  return limit;
}

int64_t MemoryBytes(const std::string& root) {
  const int64_t pages = sysconf(_SC_PHYS_PAGES);
  int64_t bytes = pages > 0 ? pages * sysconf(_SC_PAGESIZE) : std::numeric_limits<int64_t>::max();
  for (const auto& [folder, version2] : CgroupsOf(root, "memory")) {
    int64_t limit = 0;  // "max" and a missing file leave it so.
    std::ifstream(folder + (version2 ? "/memory.max" : "/memory.limit_in_bytes")) >> limit;
    for (const int64_t found : {limit, version2 ? 0 : ReadHierarchicalMemoryLimit(folder)}) {
      if (found > 0) bytes = std::min(bytes, found);
    }
  }
  return bytes;
}

int ThreadCount(int requested) {
  const int cpus = ProcessCpuCount();
  return std::min(cpus, requested > 0 ? requested : CgroupCpuLimit().value_or(cpus));
}

}  // namespace pliant::ral::cpu
