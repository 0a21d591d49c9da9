// Calls into a vendor's library that is opened at run time.
#ifndef PLIANT_RAL_GPU_DRIVER_LIBRARY_H_
#define PLIANT_RAL_GPU_DRIVER_LIBRARY_H_

#include <cstdint>
#include <initializer_list>

#include "absl/status/status.h"

namespace pliant::ral::gpu {

struct Symbol {
  const char* name;
  void* address = nullptr;
};

template <typename Signature>
struct Entry;

// A function of the library. Its types need only be passed as the vendor's are, which UBSan would
// take for a mistake.
template <typename Result, typename... Parameters>
struct Entry<Result(Parameters...)> : Symbol {
  [[clang::no_sanitize("function")]] Result operator()(Parameters... arguments) const {
    return reinterpret_cast<Result (*)(Parameters...)>(address)(arguments...);
  }
};

// For a list of X(name, signature): the members of a struct, and their addresses in `api`.
#define PLIANT_DECLARE_ENTRY(name, ...) ::pliant::ral::gpu::Entry<__VA_ARGS__> name = {{#name}};
#define PLIANT_ADDRESS_OF_ENTRY(name, ...) &api.name,
// For a list of X(name, the vendor's name, value).
#define PLIANT_DEFINE_CONSTANT(name, theirs, value) inline constexpr int name = (value);
#define PLIANT_CASE_OF_NAME(name, theirs, value) \
  case name:                                     \
    return #theirs;

// Opens the library for good, since drivers leave threads behind, and finds every symbol.
absl::Status OpenLibrary(const char* soname, std::initializer_list<Symbol*> symbols);

// A driver's threads and mappings are not inherited, so in the child of a fork it must not be
// called, even to free something. This remembers the process that made it.
class HomeProcess {
 public:
  HomeProcess();

  bool IsCurrent() const;
  absl::Status Check() const;

 private:
  uint64_t forks_;
};

}  // namespace pliant::ral::gpu

#endif  // PLIANT_RAL_GPU_DRIVER_LIBRARY_H_
