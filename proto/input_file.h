// Reading a file that somebody else may overwrite or truncate at any time.
#ifndef PLIANT_PROTO_INPUT_FILE_H_
#define PLIANT_PROTO_INPUT_FILE_H_

#include <sys/stat.h>

#include <cstddef>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace pliant::proto {

// An open regular file. A read fails if the file has been written to since it was opened, so what
// was read is never a mix of two versions. Replacing the file by a rename has no effect on it.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::string& path);

  InputFile(InputFile&& other) noexcept
      : path_(std::move(other.path_)), fd_(std::exchange(other.fd_, -1)), status_(other.status_) {}
  ~InputFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return fd_; }
  // Both are as they were when it was opened.
  const struct stat& status() const { return status_; }
  size_t size() const { return status_.st_size; }

  // The range must lie within size().
  absl::Status ReadInto(char* destination, size_t offset, size_t bytes) const;
  // Gives fewer bytes only if the file is shorter.
  absl::StatusOr<std::string> ReadStart(size_t bytes) const;

 private:
  InputFile(std::string path, int fd) : path_(std::move(path)), fd_(fd) {}

  std::string path_;
  int fd_;
  struct stat status_ = {};
};

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_INPUT_FILE_H_
