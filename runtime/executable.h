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
#include "runtime/model.h"
#include "runtime/output_pool.h"
#include "runtime/plan.h"

namespace pliant::proto {
class VerifiedFile;
struct Contents;
}  // namespace pliant::proto

namespace pliant::runtime {

struct Executable {
  Plan plan;
  std::string code_level;
  int threads = 1;
  int64_t memory_limit = 0;
  bool guarded = false;  // Whether every buffer needs an allocation of its own

  std::shared_ptr<const proto::Contents> contents;
  std::unique_ptr<ral::Device> device;
  std::unique_ptr<ral::Module> module;
  std::vector<std::unique_ptr<ral::Buffer>> weights;  // Parallel to the plan's
  std::unique_ptr<ral::Buffer> empty;                 // Gives buffers of no bytes an address.
  std::shared_ptr<OutputPool> outputs = std::make_shared<OutputPool>();
};

// Where code runs.
struct BackEnd {
  decltype(&ral::cpu::CheckHostSupports) check_supports = ral::cpu::CheckHostSupports;
  decltype(&ral::cpu::CreateDevice) create_device = ral::cpu::CreateDevice;
  // For a device whose kernels reach only its own buffers. With guard pages they get no others.
  bool always_guarded = false;
};

// This machine's CPU, unless a test has assigned another before any thread loads a model.
BackEnd& CurrentBackEnd();

// Validates the plan, and then links the first code that the back end can run.
absl::StatusOr<Executable> LoadExecutable(const proto::VerifiedFile& file,
                                          const LoadOptions& options);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_EXECUTABLE_H_
