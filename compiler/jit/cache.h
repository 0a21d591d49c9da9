// Compiled models on the disk. The folder holds these, and whatever else is there is left alone:
//
//   pliant-KEY/SEAL.pliant   An entry, whose folder's time is that of its last use. A side file is
//                            the entry's own, since the checksum that names it could be forged.
//   pliant-KEY.BYTES.tmp/    An entry that is being written, and counts as so many bytes
//   pliant-KEY.lock          Held by whoever makes that entry
//
// No file is changed once it is in an entry, so removing one does not disturb those who map it.
#ifndef PLIANT_COMPILER_JIT_CACHE_H_
#define PLIANT_COMPILER_JIT_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "compiler/jit/jit.h"
#include "compiler/jit/key.h"
#include "compiler/jit/trusted_folder.h"
#include "proto/file.h"

namespace pliant::jit {

class Cache {
 public:
  // `spares_since` is as in CacheOptions.
  Cache(std::shared_ptr<const TrustedFolder> folder, int64_t limit,
        std::filesystem::file_time_type spares_since = CacheOptions().spares_since)
      : folder_(std::move(folder)), limit_(limit), spares_since_(spares_since) {}

  // Needs no lock, and no right to write. A NotFoundError if there is no entry, and another error
  // for one that is damaged or not to be trusted.
  absl::StatusOr<Entry> Find(const Key& key) const;

  // For a FileLock.
  std::string LockPath(const Key& key) const;

  // The caller must hold the lock of `key`. Replaces its entry, if there is one. Even if it fails,
  // it clears up after killed writers, and evicts what is over the limit.
  absl::Status Store(const Key& key, const proto::Artifact& artifact,
                     const proto::WriteOptions& options = {}) const;

 private:
  // Never evicts the entry of `key`. Returns whether the rest is then within the limit.
  bool Trim(const Key& key) const;

  std::shared_ptr<const TrustedFolder> folder_;
  int64_t limit_;
  std::filesystem::file_time_type spares_since_;
};

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_CACHE_H_
