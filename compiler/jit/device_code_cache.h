// Keeps what a GPU's driver compiles in the same cache as the models.
#ifndef PLIANT_COMPILER_JIT_DEVICE_CODE_CACHE_H_
#define PLIANT_COMPILER_JIT_DEVICE_CODE_CACHE_H_

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/jit/jit.h"
#include "ral/code_cache.h"

namespace pliant::jit {

// An image is stored as the weights of an entry that has no program. It thus has an entry's
// checksums and rules of trust, and counts against the same limit.
class DeviceCodeCache final : public ral::CodeCache {
 public:
  // It ignores `options.use`, and opens nothing until a back end asks it something.
  DeviceCodeCache(CacheOptions options, Warn warn)
      : options_(std::move(options)), warn_(std::move(warn)) {}

  // No other thread may be using the cache.
  void set_warn(Warn warn) { warn_ = std::move(warn); }

  std::optional<std::string> Find(const Key& key) const override;
  void Store(const Key& key, std::string_view image) const override;

 private:
  CacheOptions options_;
  Warn warn_;
  mutable std::atomic<bool> has_warned_ = false;  // A driver may store each kernel by itself.
};

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_DEVICE_CODE_CACHE_H_
