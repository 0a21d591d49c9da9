#include "ral/cuda/ptx_loader.h"

#include <array>
#include <bit>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ral/gpu/device_errors.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cuda {
namespace {

constexpr size_t kJitLogBytes = 4096;

// The linker is the only part of the driver that hands over the machine code that it makes.
std::optional<std::string> Assemble(const Driver& driver, std::string& ptx) {
  Handle link = nullptr;
  if (driver.cuLinkCreate_v2(0, nullptr, nullptr, &link) != 0) return std::nullopt;
  const absl::Cleanup destroy = [&] { driver.cuLinkDestroy(link); };
  void* image = nullptr;
  size_t bytes = 0;
  if (driver.cuLinkAddData_v2(link, kPtxInput, ptx.data(), ptx.size() + 1, "pliant", 0, nullptr,
                              nullptr) != 0 ||
      driver.cuLinkComplete(link, &image, &bytes) != 0) {
    return std::nullopt;
  }
  return std::string(static_cast<const char*>(image), bytes);
}

// Null if anything fails.
Handle LoadThroughCache(const Driver& driver, const CodeCache& cache, int capability,
                        std::string& ptx) {
  int version = 0;
  if (driver.cuDriverGetVersion(&version) != 0) return nullptr;
  const std::string maker = absl::StrCat("CUDA ", version, " for sm_", capability);
  const CodeCache::Key key = {maker, ptx};
  Handle module = nullptr;
  const auto loads = [&](const std::optional<std::string>& image) {
    return image && driver.cuModuleLoadDataEx(&module, image->data(), 0, nullptr, nullptr) == 0;
  };
  if (loads(cache.Find(key))) return module;
  const std::optional<std::string> image = Assemble(driver, ptx);
  if (!loads(image)) return nullptr;
  cache.Store(key, *image);
  return module;
}

}  // namespace

absl::StatusOr<Handle> LoadPtx(const Context& context, const Code& code,
                               absl::string_view device_name, int capability) {
  const Context::Scope scope(context);
  PLIANT_RETURN_IF_ERROR(scope.status());
  const Driver& driver = context.driver();
  std::string ptx(code.object);  // The driver reads up to a null.
  Handle module =
      code.cache == nullptr ? nullptr : LoadThroughCache(driver, *code.cache, capability, ptx);
  if (module != nullptr) return module;

  // Whatever is wrong with the code or the device, this says so.
  std::array<char, kJitLogBytes + 1> log = {};
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  void* values[] = {log.data(), std::bit_cast<void*>(kJitLogBytes)};
  const absl::Status status = driver.Call(driver.cuModuleLoadDataEx, &module, ptx.c_str(),
                                          std::size(options), options, values);
  if (!status.ok()) return gpu::CannotLoad(device_name, status, log.data());
  return module;
}

}  // namespace pliant::ral::cuda
