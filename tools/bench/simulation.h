// What `pliant bench` says of a call on a simulated device.
#ifndef PLIANT_TOOLS_BENCH_SIMULATION_H_
#define PLIANT_TOOLS_BENCH_SIMULATION_H_

#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "llvm/Support/JSON.h"
#include "ral/activity.h"
#include "runtime/model.h"

namespace pliant::tools {

class Simulation {
 public:
  // Passes over a kernel that ran on the host.
  void Add(const KernelProfile& kernel);

  // Each unit's share of the cycles: of the whole call, and if asked of each kernel too.
  void Print(bool by_kernel, std::ostream& out) const;
  void Write(bool by_kernel, llvm::json::OStream& json) const;

 private:
  ral::Activity total_;
  std::vector<std::pair<std::string, ral::Activity>>
      kernels_;  // In the order in which they first ran
};

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_BENCH_SIMULATION_H_
