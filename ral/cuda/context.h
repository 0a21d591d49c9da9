// The CUDA driver, and the context in which it is called.
#ifndef PLIANT_RAL_CUDA_CONTEXT_H_
#define PLIANT_RAL_CUDA_CONTEXT_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "ral/cuda/cuda_api.h"
#include "ral/gpu/driver_library.h"

namespace pliant::ral::cuda {

struct Driver : DriverApi {
  gpu::HomeProcess home;
  bool has_cuda_12 = false;  // Whether PLIANT_CUDA_12_FUNCTIONS may be called

  // OK for 0. Otherwise it names the call and the driver's error.
  absl::Status Check(const char* call, int result) const;

  template <typename Signature>
  absl::Status Call(const gpu::Entry<Signature>& entry, auto... arguments) const {
    const int result = entry(arguments...);
    return result == 0 ? absl::OkStatus() : Check(entry.name, result);
  }
};

// A device's primary context, which is the one that other libraries in the process use, so their
// memory and streams are valid in it. Thread-safe.
class Context {
 public:
  // Makes the context current on this thread while it lives, then restores the caller's.
  //
  // It relaxes the thread's capture mode too. By default, while any library captures a graph, no
  // thread may allocate, free or wait, and one that tries ruins the capture. That rule protects
  // graphs that depend on such a call, and none can depend on Pliant's.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    // The driver must not be called unless this is OK.
    const absl::Status& status() const { return status_; }

   private:
    const Driver& driver_;
    absl::Status status_;
    bool pushed_ = false;
    std::optional<int> callers_mode_;
  };

  // Opens the driver, if this is the first time.
  static absl::StatusOr<std::unique_ptr<Context>> Retain(int number);

  Context(const Driver& driver, int device, Handle handle)
      : driver_(driver), device_(device), handle_(handle) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Driver& driver() const { return driver_; }
  int device() const { return device_; }
  Handle handle() const { return handle_; }

  // One call of the driver, in this context.
  template <typename Signature>
  absl::Status Call(const gpu::Entry<Signature>& entry, auto... arguments) const {
    const Scope scope(*this);
    return scope.status().ok() ? driver_.Call(entry, arguments...) : scope.status();
  }

 private:
  const Driver& driver_;
  int device_;
  Handle handle_;
};

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_CONTEXT_H_
