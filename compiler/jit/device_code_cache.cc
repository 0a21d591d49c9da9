#include "compiler/jit/device_code_cache.h"

#include "absl/strings/str_cat.h"
#include "compiler/jit/cache.h"
#include "compiler/jit/file_lock.h"
#include "compiler/jit/key.h"
#include "compiler/jit/trusted_folder.h"

namespace pliant::jit {
namespace {

absl::string_view View(std::string_view text) { return {text.data(), text.size()}; }

Key Hashed(const ral::CodeCache::Key& key) {
  return Key::OfDeviceCode(View(key.maker), View(key.source));
}

}  // namespace

std::optional<std::string> DeviceCodeCache::Find(const Key& key) const {
  const auto folder = OpenCacheFolder(options_.folder);
  if (!folder.ok()) return std::nullopt;
  const absl::StatusOr<Entry> entry = Cache(*folder, options_.limit).Find(Hashed(key));
  if (!entry.ok()) return std::nullopt;
  return std::string(entry->file.weights());
}

void DeviceCodeCache::Store(const Key& key, std::string_view image) const {
  const auto folder = OpenCacheFolder(options_.folder);
  if (!folder.ok()) return;  // Looking for the model has warned of that.
  const Cache cache(*folder, options_.limit, options_.spares_since);
  const jit::Key hashed = Hashed(key);
  absl::Status stored;
  {
    const auto lock = FileLock::Try(cache.LockPath(hashed));
    if (absl::IsUnavailable(lock.status())) return;  // Its holder stores the same.
    stored = lock.ok() ? cache.Store(hashed, {.weights = std::string(image)}) : lock.status();
  }
  if (stored.ok() || has_warned_.exchange(true)) return;
  warn_((*folder)->Reword(
      absl::StrCat("the GPU's machine code is not kept in the cache: ", stored.message())));
}

}  // namespace pliant::jit
