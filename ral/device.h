// The runtime abstraction layer: all that the runtime asks of a back end.
//
// It deals in bytes, addresses and functions, and knows nothing of tensors or symbols. A row of
// ral/driver.h opens a Device, which makes the rest. This runs one kernel, with errors left out:
//
//   auto module = device.Load(code);
//   auto stream = device.CreateStream();
//   auto buffer = device.Allocate(bytes);
//   stream->Copy(CopyKind::kHostToDevice, buffer->address(), data, bytes);
//   stream->LaunchKernel(module->function(0), {.buffers = {buffer->address()}, .work = rows});
//   stream->Copy(CopyKind::kDeviceToHost, data, buffer->address(), bytes);
//   std::optional<Fault> fault = stream->Synchronize();  // Only now does `data` hold the result.
//
// How work fails
//
// A stream may do its work long after it has accepted it, so there are three kinds of failure.
//
// 1. The work is refused. The call that submits it returns an error, and the stream stays usable.
// 2. A kernel meets bad data, such as an index outside its table. This is a Fault, and it belongs
//    to one stream. That stream's later work has meaningless results, and may be skipped, until its
//    next Synchronize returns the Fault. The stream is then as good as new. Its events complete as
//    usual, and the streams that wait for them go on. So whoever uses results from another stream
//    must ask that stream's Synchronize whether they mean anything.
// 3. The device is lost, because accepted work could not be done: it used an illegal address, say,
//    or the hardware was reset. Nobody waits for ever. Event::Wait, Event::Poll and Synchronize
//    return an error with the code kInternal that names the cause. Once one has, they all do, for
//    every stream and event of the device. Further work may be refused with that error, and the
//    device's memory is meaningless. All its objects can still be destroyed, and devices on
//    other hardware go on.
//
// tests/ral/conformance_test.cc holds every back end to what is written here.
#ifndef PLIANT_RAL_DEVICE_H_
#define PLIANT_RAL_DEVICE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "ral/activity.h"
#include "ral/code_cache.h"
#include "ral/kernel_abi.h"
#include "ral/library_call.h"

namespace pliant::ral {

// Device memory. It may be destroyed once the work that uses it has been submitted. A back end's
// subclass frees the memory, and this class by itself refers to memory that something else owns.
class Buffer {
 public:
  Buffer(const void* address, size_t size)
      : address_(static_cast<std::byte*>(const_cast<void*>(address))), size_(size) {}
  Buffer(const Buffer&) = delete;
  virtual ~Buffer() = default;

  // This is never null, even for no bytes, and adding an offset gives the address of a part. The
  // host reads or writes there only if the driver shares the host's memory.
  std::byte* address() const { return address_; }
  size_t size() const { return size_; }

 private:
  std::byte* address_;
  size_t size_;
};

// A kernel in a Module, valid as long as that is.
struct Function {
  void* handle = nullptr;
};

// Code that a device has loaded.
class Module {
 public:
  virtual ~Module() = default;

  // `index` is a position in Code::functions.
  virtual Function function(size_t index) const = 0;
};

// The fields mean what those of Code in proto/model.proto do.
struct Code {
  absl::string_view architecture;
  absl::Span<const std::string> features;  // What the device must have
  absl::string_view object;
  absl::Span<const std::string> functions;
  std::shared_ptr<const CodeCache> cache;  // Optional, and no part of the file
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

// What a launch may touch. Launches that do not depend on each other may then run at once.
struct Footprint {
  absl::Span<const int64_t> bytes;  // Of each buffer. If it is empty, they are not known.
  size_t inputs = 0;                // So many of the first buffers are only read.
  bool may_fault = true;
};

// The arguments of a PliantKernel. The spans need only last until the stream has taken them.
struct Launch {
  absl::Span<void* const> buffers;
  absl::Span<const int64_t> scalars;
  int64_t work = 0;           // The number of items
  int64_t item_cost = 0;      // Roughly the cycles of one item. It never changes a result.
  int64_t scratch_bytes = 0;  // For each thread, or for each block if there are blocks
  const void* tag = nullptr;  // Comes back in a Fault.
  // If this is raised before the stream has taken the launch, it may leave any items undone.
  const StopSignal* stop = nullptr;
  int block_threads = 0;  // If the driver has blocks, the threads that compute each item
  // Lets the stream hold the launch back until it is given anything else, or is flushed. A run of
  // such launches is a segment, which a driver may take as one piece of work. A stream may keep
  // something for each segment that differs in its first tag or its length, so there should be few.
  // If the driver refuses a launch that was held, the next Synchronize says so.
  bool may_hold = false;
  Footprint footprint;
};

// The first launch since the last Synchronize that met bad data.
struct Fault {
  const void* tag = nullptr;
  PliantFault details = {};  // On a CPU, from the lowest range of items that met bad data
};

enum class CopyKind { kHostToDevice, kDeviceToHost, kDeviceToDevice };

class Device;

// A point in a stream's work. It completes once all that was submitted before it is done, copies to
// the host included. Any thread may use it. It may outlive its stream, and may be destroyed before
// it completes, even if a stream still waits for it.
class Event {
 public:
  virtual ~Event() = default;

  // Blocks until the event has completed.
  virtual absl::Status Wait() const = 0;
  // Says whether it has, without blocking. Polling alone is enough for the work to get done.
  virtual absl::StatusOr<bool> Poll() const = 0;
  // For back ends: the driver's own object if `device` recorded the event, and otherwise null.
  virtual void* HandleOn(const Device& /*device*/) const { return nullptr; }
};

// The event of a stream that finishes each piece of work before it returns.
class FinishedEvent final : public Event {
 public:
  absl::Status Wait() const override { return absl::OkStatus(); }
  absl::StatusOr<bool> Poll() const override { return true; }
};

// What a Synchronize at some point in a stream's work would have said. Any thread may use it, and
// it may outlive its stream.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual const Event& event() const = 0;
  // It means something only once the event has completed.
  virtual std::optional<Fault> fault() const = 0;
};

// Does work in the order of submission, by the time that Synchronize returns. Host memory that the
// work uses must last until it is done. One thread at a time may use a stream. Different streams
// run in no order, except as events set one:
//
//   auto uploaded = copies->RecordEvent();
//   kernels->WaitFor(*uploaded);  // What `kernels` is given from now on sees the copies.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual absl::Status LaunchKernel(Function function, const Launch& launch) = 0;
  // The launch's scalars are unused. A library may decline a call with kUnimplemented or
  // kResourceExhausted, and the runtime then runs the kernel's next version if there is one.
  virtual absl::Status CallLibrary(const LibraryCall& /*call*/, const Launch& /*launch*/) {
    return absl::UnimplementedError("this device does not have that library function");
  }
  // The two ranges are the same or disjoint.
  virtual absl::Status Copy(CopyKind kind, void* to, const void* from, size_t bytes) = 0;
  virtual absl::Status Fill(void* to, uint8_t value, size_t bytes) = 0;

  // Ends a segment, and starts the launches that are held back.
  virtual void Flush() {}

  // Returns an event that follows all the work submitted so far, without waiting for that work.
  virtual absl::StatusOr<std::unique_ptr<Event>> RecordEvent() = 0;
  // Makes later work follow `event`. For an event of the stream's own device, this should return at
  // once. For another's it blocks, and fails if that device is lost.
  virtual absl::Status WaitFor(const Event& event) { return event.Wait(); }

  // Waits for all the stream's work, and returns the fault if there was one.
  virtual absl::StatusOr<std::optional<Fault>> Synchronize() = 0;

  // As Synchronize, but without the wait. Later work starts with no fault, whatever this work
  // meets. Null if the stream cannot do that, and then it has done nothing.
  virtual absl::StatusOr<std::unique_ptr<Checkpoint>> RecordCheckpoint() { return nullptr; }

  // For a simulated device: what the stream's kernels did since this was last called.
  virtual std::optional<Activity> TakeActivity() { return std::nullopt; }

  // Submits to a stream of the caller's, such as a CUstream, or with none to its own again. Later
  // work follows earlier work all the same. The caller's stream must last until this is called
  // again, or until Synchronize has waited for the work that went to it.
  virtual absl::Status UseNative(std::optional<void*> stream) {
    return stream ? absl::UnimplementedError("this kind of device takes no stream from the caller")
                  : absl::OkStatus();
  }
};

// What differs between the devices of one driver.
struct Properties {
  // Guards may read these four, through DeviceSymbols in proto/model.proto.
  int64_t units = 0;
  int64_t scratch_bytes = 0;  // The most that a launch may have
  bool has_matmul = false;
  std::map<std::string, int64_t> abilities;
  // This is the default limit on what one call may need. 0 sets no limit.
  int64_t memory_bytes = 0;
  // Set if a device that shares the host's memory needs an allocation of its own for each of a
  // kernel's buffers, as it does when it puts guard pages beside them.
  bool guarded = false;
  bool is_simulated = false;
  bool is_software = false;  // It has a GPU's driver, but computes on the host's cores.
  std::string name;          // For people. It may be empty.
};

// Any number of threads may use a device at once. It must outlive all that it creates.
class Device {
 public:
  virtual ~Device() = default;

  virtual Properties properties() const { return {}; }
  // Fails if such calls need a library that this machine lacks, and says what the user can do.
  virtual absl::Status CheckLibraryFor(const LibraryCall& /*call*/) const {
    return absl::OkStatus();
  }
  // Fails unless a kernel may use `bytes` at `address`, which the caller says is on this device.
  virtual absl::Status CheckOwns(const void* /*address*/, size_t /*bytes*/) const {
    return absl::UnimplementedError("this kind of device takes no memory from the caller");
  }

  // The memory is not initialised, and is aligned to PLIANT_BUFFER_ALIGNMENT.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) = 0;
  // Host memory that streams copy to and from without blocking the host. It is slow to make, and
  // the system has little of it. A device that has no use for it gives kUnimplemented.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> AllocatePinned(size_t /*bytes*/) {
    return absl::UnimplementedError("this kind of device has no pinned memory");
  }
  // Whether the host's memory at `address` is the ordinary kind, which is slower to copy than that.
  virtual bool IsPageable(const void* /*address*/) const { return false; }
  // Makes host bytes readable by kernels, in place if the device can. They must outlive the buffer.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) = 0;
  // Refuses code that needs what the device lacks, by name and before linking it.
  virtual absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;
};

}  // namespace pliant::ral

#endif  // PLIANT_RAL_DEVICE_H_
