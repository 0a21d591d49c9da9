#include "ral/gpu/driver_library.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "ral/cpu/fork_safety.h"

namespace pliant::ral::gpu {

absl::Status OpenLibrary(const char* soname, std::initializer_list<Symbol*> symbols) {
  void* library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return absl::FailedPreconditionError(dlerror());
  for (Symbol* symbol : symbols) {
    symbol->address = dlsym(library, symbol->name);
    if (symbol->address == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat(soname, " is too old: it has no ", symbol->name));
    }
  }
  return absl::OkStatus();
}

HomeProcess::HomeProcess() : forks_(cpu::ForkCount()) {}

bool HomeProcess::IsCurrent() const { return forks_ == cpu::ForkCount(); }

absl::Status HomeProcess::Check() const {
  if (IsCurrent()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a GPU cannot be used in the child of a fork once the parent has opened its driver; fork "
      "before loading the model, or start a new program");
}

}  // namespace pliant::ral::gpu
