// The CPUs that this process may use. Linux keeps a mask only for each thread, and an OpenMP
// library may have narrowed that of the calling thread to its own place, as OMP_PROC_BIND=true
// asks.
//
// So the process's CPUs are those of the calling thread and of the main thread. If one of the two
// is bound to a place of an OpenMP library, they include the CPUs that the library had to choose
// from. Those come from the mask that it started with, so `taskset` and cpusets still hold.
#ifndef PLIANT_RAL_CPU_AFFINITY_H_
#define PLIANT_RAL_CPU_AFFINITY_H_

#include <bitset>
#include <optional>

namespace pliant::ral::cpu {

// Laid out as the kernel's mask is.
using CpuSet = std::bitset<8192>;

// At least 1.
int ProcessCpuCount();

// While it lives, the calling thread may run on all of the process's CPUs. Threads that are started
// meanwhile inherit that, and keep it.
class ScopedProcessAffinity {
 public:
  ScopedProcessAffinity();
  ScopedProcessAffinity(const ScopedProcessAffinity&) = delete;
  ~ScopedProcessAffinity();

 private:
  std::optional<CpuSet> narrower_;  // What the thread had, if that was less
};

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_AFFINITY_H_
