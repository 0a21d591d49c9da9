// One model's AArch64 code, in a process of qemu-aarch64.
#ifndef PLIANT_TESTS_AARCH64_EMULATOR_H_
#define PLIANT_TESTS_AARCH64_EMULATOR_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/device.h"
#include "tests/aarch64/protocol.h"

namespace pliant::aarch64 {

// The oldest of qemu's CPUs that has these features, so that a later instruction that slips into
// the code traps. Absent if one of them is unknown.
std::optional<std::string> FindEmulatedCpu(absl::Span<const std::string> features);

// Thread-safe.
class Emulator {
 public:
  // Links `code`, and starts a server for it whose buffers lie in the file `memory_descriptor`.
  static absl::StatusOr<std::unique_ptr<Emulator>> Start(const ral::Code& code,
                                                         int memory_descriptor);
  Emulator(const Emulator&) = delete;
  ~Emulator();

  // Runs all `work` items of the function at that position in Code::functions. `places` holds the
  // buffers, then the scratch. Once a kernel has crashed, this and each later call fail.
  absl::StatusOr<PliantReply> Run(int64_t function, int64_t work, absl::Span<const int64_t> scalars,
                                  absl::Span<const PliantPlace> places);

 private:
  Emulator() = default;

  std::filesystem::path folder_;  // Holds the linked code
  int socket_ = -1;
  pid_t process_ = -1;
  std::mutex mutex_;
};

}  // namespace pliant::aarch64

#endif  // PLIANT_TESTS_AARCH64_EMULATOR_H_
