// The CUDA driver, and the context in which it is called.
#ifndef PLIANT_RAL_CUDA_CONTEXT_H_
#define PLIANT_RAL_CUDA_CONTEXT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ral/cuda/cuda_api.h"
#include "ral/gpu/driver_library.h"

namespace pliant::ral::cuda {

struct Driver : DriverApi {
  gpu::HomeProcess home;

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

  // Frees what submitted work may be using. The driver does not promise to wait for that work.
  template <typename Object>
  void FreeWhenIdle(const gpu::Entry<int(Object)>& free, Object object) const {
    const Scope scope(*this);
    if (!scope.status().ok()) return;
    driver_.cuCtxSynchronize();  // Its errors are sticky, so a stream will report them.
    free(object);
  }

 private:
  const Driver& driver_;
  int device_;
  Handle handle_;
};

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_CONTEXT_H_
