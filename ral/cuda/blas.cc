#include "ral/cuda/blas.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace pliant::ral::cuda {
namespace {

std::optional<Blas> Start(const Driver& driver) {
  int driver_version = 0;
  if (driver.cuDriverGetVersion(&driver_version) != 0) return std::nullopt;
  // A library needs a driver of at least its own major version.
  for (int major = std::min(driver_version / 1000, 13); major >= 11; --major) {
    Blas api;
    if (gpu::OpenLibrary(absl::StrCat("libcublasLt.so.", major).c_str(),
                         {PLIANT_CUBLAS_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)})
            .ok() &&
        api.cublasLtCreate(&api.handle) == 0) {
      return api;
    }
  }
  return std::nullopt;
}

}  // namespace

const Blas* Blas::Open(const Context& context) {
  const Context::Scope scope(context);
  if (!scope.status().ok()) return nullptr;
  // When its last user lets go, a device's context is reset, and loses what the library had in it.
  // The next one has another id.
  const Driver& driver = context.driver();
  uint64_t id = 0;
  if (driver.has_cuda_12) driver.cuCtxGetId(context.handle(), &id);
  const std::pair key(context.device(), id);

  static std::mutex mutex;
  static auto* const kStarted = new std::map<std::pair<int, uint64_t>, Blas>;
  const std::scoped_lock lock(mutex);
  if (const auto known = kStarted->find(key); known != kStarted->end()) return &known->second;
  const std::optional<Blas> blas = Start(driver);
  return blas ? &kStarted->emplace(key, *blas).first->second : nullptr;
}

}  // namespace pliant::ral::cuda
