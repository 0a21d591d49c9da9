#include "ral/cuda/blas.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cuda {
namespace {

constexpr int kOldestMajor = 11;
constexpr int kNewestMajor = 13;

absl::Status Start(const std::string& path, Blas& api) {
  PLIANT_RETURN_IF_ERROR(
      gpu::OpenLibrary(path.c_str(), {PLIANT_CUBLAS_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)}));
  const int result = api.cublasLtCreate(&api.handle);
  if (result == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(path, " cannot start: cublasLtCreate returned ", result));
}

absl::StatusOr<Blas> Search(const Driver& driver, absl::Span<const std::string> folders) {
  int driver_version = 0;
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.cuDriverGetVersion, &driver_version));
  // A library needs a driver of at least its own major version.
  const int newest = std::min(driver_version / 1000, kNewestMajor);
  std::vector<std::string> reasons;
  for (int major = newest; major >= kOldestMajor; --major) {
    const std::string name = absl::StrCat("libcublasLt.so.", major);
    std::vector<std::string> paths = {name};
    for (const std::string& folder : folders) {
      std::string path = absl::StrCat(folder, "/", name);
      if (access(path.c_str(), F_OK) == 0) paths.push_back(std::move(path));
    }
    for (const std::string& path : paths) {
      Blas blas;
      const absl::Status status = Start(path, blas);
      if (status.ok()) return blas;
      reasons.emplace_back(status.message());
    }
  }
  return absl::FailedPreconditionError(
      absl::StrCat("cuBLASLt is not available (", absl::StrJoin(reasons, "; "),
                   "); install it with `pip install ",
                   newest >= 13 ? "nvidia-cublas" : absl::StrCat("nvidia-cublas-cu", newest),
                   "` for Python, or put its folder on LD_LIBRARY_PATH"));
}

}  // namespace

absl::StatusOr<const Blas*> Blas::Open(const Context& context,
                                       absl::Span<const std::string> folders) {
  const Context::Scope scope(context);
  PLIANT_RETURN_IF_ERROR(scope.status());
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
  PLIANT_ASSIGN_OR_RETURN(const Blas blas, Search(driver, folders));
  // An older driver has no ids, so its context is kept for good.
  Handle kept = nullptr;
  if (!driver.has_cuda_12)
    PLIANT_RETURN_IF_ERROR(driver.Call(driver.cuDevicePrimaryCtxRetain, &kept, context.device()));
  return &kStarted->emplace(key, blas).first->second;
}

}  // namespace pliant::ral::cuda
