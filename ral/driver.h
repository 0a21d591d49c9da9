// The table of back ends. A compiled model names one in each of its codes, and the runtime learns
// from that row all that it needs before there is a device.
//
// Pliant's own rows are in driver.cc. Other code adds one before it loads a model:
//
//   ral::RegisterDriver({.target = "abacus", .abi_version = 1, .open = OpenAbacus});
//
// With these defaults the device has memory of its own. The runtime then copies the weights, inputs
// and outputs through its streams, and runs on the host each kernel that the compiler left there.
#ifndef PLIANT_RAL_DRIVER_H_
#define PLIANT_RAL_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "ral/cpu/cpu_device.h"
#include "ral/device.h"

namespace pliant::ral {

struct OpenOptions {
  int number = 0;           // Which of the machine's devices of this kind, from 0
  cpu::DeviceOptions host;  // The threads and guard pages for a device that runs on the host
  absl::Span<const std::string> library_folders;  // Searched after the system's own
  // Those of the code that it will load. A driver may leave devices without them uncounted.
  absl::Span<const std::string> features;
};

struct Driver {
  // What Code.target in proto/model.proto holds. The text must last for good, as a literal does.
  absl::string_view target;
  // The driver runs code whose Code.abi_version is from 1 to this.
  uint32_t abi_version = 0;
  // If there is no such device, the error says what is missing.
  absl::StatusOr<std::unique_ptr<Device>> (*open)(const OpenOptions& options) = nullptr;

  // Whether the device's addresses are host pointers, so that its kernels use a caller's tensors
  // where they are. Its streams must then finish each piece of work before they return.
  bool shares_host_memory = false;
  // Fails, saying why, unless this machine can run such code. A file may hold several codes for the
  // host, and the runtime loads the first that passes. If this is null, Device::Load alone decides.
  absl::Status (*check_supports)(absl::string_view architecture,
                                 absl::Span<const std::string> features) = nullptr;

  // A file that asks for more than these three offer is refused when it is loaded.
  bool (*has_library_call)(const LibraryCall& call) = IsOneOf<>;
  int block_threads = 0;             // The most in a launch, or 0 if launches have no blocks
  size_t most_arguments = SIZE_MAX;  // The most buffers and scalars of one launch together

  // A caller's memory on the device is used in place if it is so aligned, and is copied otherwise.
  size_t buffer_alignment = 1;
  // The handle for Stream::UseNative when a caller gives memory on the device, but no stream.
  std::optional<uintptr_t> default_stream;
};

// Adds a row for good. Models that are loaded afterwards use it in place of any earlier row for the
// same target. Any thread may call these two functions.
void RegisterDriver(const Driver& driver);

// Null if there is no row for `target`.
const Driver* FindDriver(absl::string_view target);

}  // namespace pliant::ral

#endif  // PLIANT_RAL_DRIVER_H_
