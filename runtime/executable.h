// A plan with its code and weights on a device: all that concurrent calls share.
#ifndef PLIANT_RUNTIME_EXECUTABLE_H_
#define PLIANT_RUNTIME_EXECUTABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/driver.h"
#include "runtime/memory/device_store.h"
#include "runtime/memory/output_pool.h"
#include "runtime/model.h"
#include "runtime/plan/plan.h"

namespace pliant::proto {
class VerifiedFile;
struct Contents;
}  // namespace pliant::proto

namespace pliant::runtime {

// What a model keeps on one device.
struct Resident {
  const ral::Driver* driver = nullptr;
  std::shared_ptr<ral::Device> device;
  std::unique_ptr<ral::Module> module;  // May be null if the code has no functions
  std::vector<std::unique_ptr<ral::Buffer>>
      all_weights;                                    // Holds `weights` in a device's own memory.
  std::vector<std::unique_ptr<ral::Buffer>> weights;  // Parallel to the plan's
  std::unique_ptr<ral::Buffer> empty;                 // Gives buffers of no bytes an address.
};

struct Executable {
  // Whether the main device has memory of its own, which a call's data is copied to and from.
  bool has_own_memory() const { return !main.driver->shares_host_memory; }

  Plan plan;
  std::string code_level;
  std::string warning;
  int threads = 1;
  int64_t memory_limit = 0;
  bool is_simulated = false;
  bool guarded = false;       // Whether every buffer on `main` needs an allocation of its own
  bool host_guarded = false;  // Likewise for `host`

  std::shared_ptr<const proto::Contents> contents;
  Resident main;
  Resident host;  // Has a device only if `main` leaves some kernels to the host.
  std::shared_ptr<DeviceStore> store;  // Set if `main` has memory of its own
  std::shared_ptr<OutputPool> outputs = std::make_shared<OutputPool>();
};

// Validates the plan, opens its devices through their drivers, and loads code and weights there.
absl::StatusOr<Executable> LoadExecutable(const proto::VerifiedFile& file,
                                          const LoadOptions& options);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_EXECUTABLE_H_
