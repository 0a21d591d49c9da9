// Where the limits of this process's control groups are written.
#ifndef PLIANT_RAL_CPU_CGROUPS_H_
#define PLIANT_RAL_CPU_CGROUPS_H_

#include <string>
#include <vector>

namespace pliant::ral::cpu {

struct Cgroup {
  std::string folder;  // It need not exist.
  bool version2 = false;
};

// This process's cgroups that may have the controller, such as "memory", and those of their
// ancestors that a mount shows. /proc and the mounts are looked for under `root`.
std::vector<Cgroup> CgroupsOf(const std::string& root, const std::string& controller);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_CGROUPS_H_
