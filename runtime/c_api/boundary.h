// Where C++ ends and the C API begins: statuses are converted, and no exception passes.
#ifndef PLIANT_RUNTIME_C_API_BOUNDARY_H_
#define PLIANT_RUNTIME_C_API_BOUNDARY_H_

#include <exception>
#include <initializer_list>
#include <new>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "pliant/runtime.h"

namespace pliant::c_api {

// Runs `body`, which returns an absl::Status.
template <typename Body>
PliantStatus* Guard(Body body) {
  // A thread's first exception may allocate the C++ library's state for it, and the process ends if
  // that fails. Asking for the state now lets std::bad_alloc be thrown later.
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  try {
    const absl::Status status = body();
    if (status.ok()) return nullptr;
    // A name from a model must not cut the message short.
    const std::string message =
        absl::StrReplaceAll(status.message(), {{absl::string_view("\0", 1), "\\x00"}});
    return PliantStatusCreate(static_cast<PliantCode>(status.code()), message.c_str());
  } catch (const std::bad_alloc&) {
    return PliantStatusCreate(PLIANT_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return PliantStatusCreate(PLIANT_INTERNAL, error.what());
  }
}

// Takes over `status`.
inline absl::Status FromC(PliantStatus* status) {
  const absl::Status result(static_cast<absl::StatusCode>(PliantStatusCode(status)),
                            PliantStatusMessage(status));
  PliantStatusDestroy(status);
  return result;
}

struct Argument {
  const char* name;
  const void* pointer;
  bool needed = true;
};

inline absl::Status RequireNonNull(std::initializer_list<Argument> arguments) {
  for (const auto& [name, pointer, needed] : arguments) {
    if (pointer != nullptr || !needed) continue;
    return absl::InvalidArgumentError(absl::StrCat("the argument '", name, "' is NULL"));
  }
  return absl::OkStatus();
}

// For a function that makes a handle. `body` returns an absl::StatusOr<Handle*>.
template <typename Handle, typename Body>
PliantStatus* GuardNew(Handle** result, Body body) {
  return Guard([&]() -> absl::Status {
    if (result == nullptr) return absl::InvalidArgumentError("the place for the result is NULL");
    *result = nullptr;
    const absl::StatusOr<Handle*> made = body();
    if (made.ok()) *result = *made;
    return made.status();
  });
}

}  // namespace pliant::c_api

#endif  // PLIANT_RUNTIME_C_API_BOUNDARY_H_
