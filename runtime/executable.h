// A plan with its code and weights on a device: all that concurrent calls share.
#ifndef PLIANT_RUNTIME_EXECUTABLE_H_
#define PLIANT_RUNTIME_EXECUTABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/cpu/cpu_device.h"
#include "ral/cpu/host.h"
#include "ral/device.h"
#include "runtime/memory/output_pool.h"
#include "runtime/model.h"
#include "runtime/plan/code_choice.h"
#include "runtime/plan/plan.h"

namespace pliant::proto {
class VerifiedFile;
struct Contents;
}  // namespace pliant::proto

namespace pliant::runtime {

// What a model keeps on one device.
struct Resident {
  std::unique_ptr<ral::Device> device;
  std::unique_ptr<ral::Module> module;                // Null for GPU code with no functions
  std::unique_ptr<ral::Buffer> all_weights;           // On a GPU, what `weights` are parts of
  std::vector<std::unique_ptr<ral::Buffer>> weights;  // Parallel to the plan's
  std::unique_ptr<ral::Buffer> empty;                 // Gives buffers of no bytes an address.
};

struct Executable {
  bool on_gpu() const { return plan.device_symbols.has_value(); }

  Plan plan;
  std::string code_level;
  int threads = 1;
  int64_t memory_limit = 0;
  bool guarded = false;       // Whether every buffer on `main` needs an allocation of its own
  bool host_guarded = false;  // Likewise for `host`

  std::shared_ptr<const proto::Contents> contents;
  Resident main;
  Resident host;  // Has a device only for a GPU's plan with kernels that run on the CPU.
  std::shared_ptr<OutputPool> outputs = std::make_shared<OutputPool>();
};

// Where code runs.
struct BackEnd {
  decltype(&ral::cpu::CheckHostSupports) check_supports = ral::cpu::CheckHostSupports;
  decltype(&ral::cpu::CreateDevice) create_device = ral::cpu::CreateDevice;
  // For a device whose kernels reach only its own buffers. With guard pages they get no others.
  bool always_guarded = false;
  decltype(&OpenGpu) open_gpu = OpenGpu;
};

// This machine's devices, unless a test has assigned others before any thread loads a model.
BackEnd& CurrentBackEnd();

// Validates the plan, and then links the first code that the back end can run, and a GPU's.
absl::StatusOr<Executable> LoadExecutable(const proto::VerifiedFile& file,
                                          const LoadOptions& options);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_EXECUTABLE_H_
