// The runtime abstraction layer: all that the runtime asks of a back end.
//
// It deals in bytes, addresses and functions. tests/ral/conformance_test.cc holds every back end
// to what is written here.
#ifndef PLIANT_RAL_DEVICE_H_
#define PLIANT_RAL_DEVICE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "ral/kernel_abi.h"
#include "ral/library_call.h"

namespace pliant::ral {

// Device memory. It may be destroyed once the work that uses it has been submitted.
class Buffer {
 public:
  virtual ~Buffer() = default;

  // Never null, even for no bytes. Adding an offset gives the address of a part.
  virtual std::byte* address() const = 0;
  virtual size_t size() const = 0;
};

// A kernel in a Module, valid as long as that is.
struct Function {
  void* handle = nullptr;
};

// Loaded code.
class Module {
 public:
  virtual ~Module() = default;

  // `index` is a position in Code::functions.
  virtual Function function(size_t index) const = 0;
};

struct Code {
  absl::string_view architecture;
  absl::Span<const std::string> features;  // What the device must have
  absl::string_view object;
  absl::Span<const std::string> functions;
};

// Says that nobody wants a result any more. Once it is raised, it stays so.
struct StopSignal {
  const std::atomic<bool>* cancelled = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline;

  bool Cancelled() const { return cancelled != nullptr && cancelled->load(); }
  bool Raised() const {
    return Cancelled() || (deadline && std::chrono::steady_clock::now() >= *deadline);
  }
};

// The arguments of a PliantKernel. The spans need only last until the stream has taken them.
struct Launch {
  absl::Span<void* const> buffers;
  absl::Span<const int64_t> scalars;
  int64_t work = 0;           // The number of items
  int64_t item_cost = 0;      // Roughly the cycles of one item. It never changes a result.
  int64_t scratch_bytes = 0;  // For each thread, or on a GPU for each block
  const void* tag = nullptr;  // Comes back in a Fault.
  // If this is raised before the stream has taken the launch, it may leave any items undone.
  const StopSignal* stop = nullptr;
  int block_threads = 0;  // On a GPU, where ral/gpu_kernel_abi.h makes each item a block
};

struct Fault {
  const void* tag = nullptr;
  PliantFault details = {};  // On a CPU, from the lowest range of items that met bad data
};

enum class CopyKind { kHostToDevice, kDeviceToHost, kDeviceToDevice };

// Does work in the order of submission, by the time that Synchronize returns. Host memory that work
// uses must last until then. For one thread at a time; streams may run concurrently.
//
// An error status means that the work was not submitted. After a kernel has faulted, the work up to
// the next Synchronize has meaningless results, and may be skipped.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual absl::Status LaunchKernel(Function function, const Launch& launch) = 0;
  virtual absl::Status CallLibrary(const LibraryCall& call, const Launch& launch) = 0;
  // The two ranges are the same or disjoint.
  virtual absl::Status Copy(CopyKind kind, void* to, const void* from, size_t bytes) = 0;
  virtual absl::Status Fill(void* to, uint8_t value, size_t bytes) = 0;

  // Waits for all work, and returns the fault, if there was one. The stream is then as good as new.
  virtual absl::StatusOr<std::optional<Fault>> Synchronize() = 0;

  // Submits to a stream of the caller's, such as a CUstream, or with none to its own again. Call it
  // only when there is no work to wait for.
  virtual absl::Status UseNative(std::optional<void*> stream) {
    return stream ? absl::UnimplementedError("this kind of device takes no stream from the caller")
                  : absl::OkStatus();
  }
};

// Of a GPU. All are 0 for a CPU.
struct Properties {
  int64_t units = 0;
  int64_t scratch_bytes = 0;  // The most that a launch may have
  bool has_matmul = false;
  int64_t memory_bytes = 0;
};

// Thread-safe. Must outlive all that it creates.
class Device {
 public:
  virtual ~Device() = default;

  virtual Properties properties() const { return {}; }
  // Fails unless a kernel may use `bytes` at `address`, which the caller says is on this device.
  virtual absl::Status CheckOwns(const void* /*address*/, size_t /*bytes*/) const {
    return absl::UnimplementedError("this kind of device takes no memory from the caller");
  }

  // Uninitialised, and aligned to PLIANT_BUFFER_ALIGNMENT.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) = 0;
  // Makes host bytes readable by kernels, in place if the device can. They must outlive the buffer.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) = 0;
  // Refuses code that needs what the device lacks, by name and before linking it.
  virtual absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;
};

}  // namespace pliant::ral

#endif  // PLIANT_RAL_DEVICE_H_
