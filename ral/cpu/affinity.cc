#include "ral/cpu/affinity.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"

namespace pliant::ral::cpu {
namespace {

constexpr pid_t kThisThread = 0;

// Empty if the kernel does not tell.
CpuSet AffinityOf(pid_t thread) {
  CpuSet cpus;
  sched_getaffinity(thread, sizeof(cpus), reinterpret_cast<cpu_set_t*>(&cpus));
  return cpus;
}

// The kernel leaves out the CPUs that are offline or outside the cpuset.
void SetAffinity(const CpuSet& cpus) {
  sched_setaffinity(kThisThread, sizeof(cpus), reinterpret_cast<const cpu_set_t*>(&cpus));
}

// A question starts an OpenMP library that was idle, so none is put unless binding was asked for.
bool OpenMpMayBind() {
  return std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
      [](const char* name) { return std::getenv(name) != nullptr; });
}

// Python's wheels bring copies of their own, such as libgomp-a34b3233.so.1, and load them
// privately.
std::vector<std::string> OpenMpLibraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        for (const char* name : {"/libgomp", "/libomp", "/libiomp"}) {
          if (!absl::StrContains(library->dlpi_name, name)) continue;
          static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        }
        return 0;
      },
      &paths);
  return paths;
}

struct OpenMpView {
  std::vector<CpuSet> places;
  size_t cpu_count = 0;  // Of the mask that the library started with
};

OpenMpView AskOpenMp(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  const absl::Cleanup release = [&] { dlclose(library); };
  const auto cpu_count = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_procs"));
  const auto place_count = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  if (!cpu_count || !place_count || !size_of || !list) return {};

  OpenMpView view = {std::vector<CpuSet>(place_count()), static_cast<size_t>(cpu_count())};
  for (int place = 0; place < std::ssize(view.places); ++place) {
    std::vector<int> cpus(size_of(place));
    list(place, cpus.data());
    for (const size_t cpu : cpus) {
      if (cpu < view.places[place].size()) view.places[place].set(cpu);
    }
  }
  return view;
}

CpuSet ProcessCpus() {
  const CpuSet own = AffinityOf(kThisThread);
  const CpuSet main = AffinityOf(getpid());
  CpuSet cpus = own | main;
  if (!OpenMpMayBind() || own.none()) return cpus;

  // LLVM's OpenMP binds the thread that asks it anything.
  const absl::Cleanup restore = [&] { SetAffinity(own); };
  SetAffinity(~CpuSet());
  const CpuSet cpuset = AffinityOf(kThisThread);
  if (cpus == cpuset) return cpus;
  for (const std::string& library : OpenMpLibraries()) {
    SetAffinity(own);  // A library that only starts now must not take the process for a wider one.
    const OpenMpView view = AskOpenMp(library);
    const auto is_bound_to = [&](const CpuSet& place) { return place == own || place == main; };
    if (std::ranges::none_of(view.places, is_bound_to)) continue;
    // A list such as OMP_PLACES={0} names only some of the CPUs.
    if (view.cpu_count == cpuset.count()) return cpuset;
    for (const CpuSet& place : view.places) cpus |= place & cpuset;
  }
  return cpus;
}

}  // namespace

int ProcessCpuCount() { return std::max<int>(1, ProcessCpus().count()); }

ScopedProcessAffinity::ScopedProcessAffinity() {
  const CpuSet own = AffinityOf(kThisThread);
  const CpuSet all = ProcessCpus();
  if (own == all) return;
  narrower_ = own;
  SetAffinity(all);
}

ScopedProcessAffinity::~ScopedProcessAffinity() {
  if (narrower_) SetAffinity(*narrower_);
}

}  // namespace pliant::ral::cpu
