// A lock among threads and processes.
#ifndef PLIANT_COMPILER_JIT_FILE_LOCK_H_
#define PLIANT_COMPILER_JIT_FILE_LOCK_H_

#include <chrono>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace pliant::jit {

// It ends with its process, however that dies, and passes to no child. Its file exists while it is
// held, and afterwards only if the holder was killed.
class FileLock {
 public:
  // An UnavailableError if somebody else has it.
  static absl::StatusOr<std::unique_ptr<FileLock>> Try(const std::string& path);
  // Takes over from a holder who dies. Once one lets go, this is Try: whatever that one failed to
  // do is not worth queueing for. A DeadlineExceededError if neither happens within `patience`.
  static absl::StatusOr<std::unique_ptr<FileLock>> Await(const std::string& path,
                                                         std::chrono::milliseconds patience);

  FileLock(const FileLock&) = delete;
  ~FileLock();

 private:
  explicit FileLock(std::string path) : path_(std::move(path)) {}
  absl::Status Open();

  const std::string path_;
  int fd_ = -1;
  bool held_ = false;
};

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_FILE_LOCK_H_
