#include "proto/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::proto {
namespace {

absl::Status ReadError(const std::string& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot read '", path, "'"));
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return ReadError(path);
  InputFile file(path, fd);
  if (fstat(fd, &file.status_) != 0) return ReadError(path);
  if (!S_ISREG(file.status_.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read '", path, "': it is ",
                     S_ISDIR(file.status_.st_mode) ? "a directory" : "not a regular file"));
  }
  return file;
}

InputFile::~InputFile() {
  if (fd_ >= 0) close(fd_);
}

absl::Status InputFile::ReadInto(char* destination, size_t offset, size_t bytes) const {
  size_t done = 0;
  while (done < bytes) {
    const ssize_t count = pread(fd_, destination + done, bytes - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return ReadError(path_);
    if (count > 0) done += count;
  }
  struct stat now = {};
  if (fstat(fd_, &now) != 0) return ReadError(path_);
  if (done < bytes || now.st_size != status_.st_size ||
      now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    return absl::DataLossError(absl::StrCat(
        "'", path_, "' changed while it was being read; try again once it has been written"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadStart(size_t bytes) const {
  std::string start(std::min(bytes, size()), '\0');
  PLIANT_RETURN_IF_ERROR(ReadInto(start.data(), 0, start.size()));
  return start;
}

}  // namespace pliant::proto
