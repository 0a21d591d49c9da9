#include "proto/file_image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::proto {
namespace {

absl::Status ReadError(const std::string& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot read '", path, "'"));
}

// Opens `path` and gives its descriptor and size to `load`.
template <typename Load>
absl::StatusOr<FileImage> WithRegularFile(const std::string& path, Load load) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return ReadError(path);
  const absl::Cleanup closer = [fd] { close(fd); };
  struct stat info = {};
  if (fstat(fd, &info) != 0) return ReadError(path);
  if (!S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read '", path, "': it is ",
                     S_ISDIR(info.st_mode) ? "a directory" : "not a regular file"));
  }
  if (info.st_size == 0) return FileImage();
  return load(fd, static_cast<size_t>(info.st_size));
}

}  // namespace

absl::StatusOr<FileImage> FileImage::Map(const std::string& path) {
  return WithRegularFile(path, [&](int fd, size_t size) -> absl::StatusOr<FileImage> {
    void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED) return ReadError(path);
    return FileImage(data, size);
  });
}

absl::StatusOr<FileImage> FileImage::Read(const std::string& path) {
  return WithRegularFile(path, [&](int fd, size_t size) -> absl::StatusOr<FileImage> {
    PLIANT_ASSIGN_OR_RETURN(FileImage image, Allocate(size));
    for (size_t done = 0; done < size;) {
      const ssize_t count = read(fd, image.data_ + done, size - done);
      if (count == 0) {
        return absl::DataLossError(absl::StrCat("'", path, "' shrank while it was being read"));
      }
      if (count < 0 && errno != EINTR) return ReadError(path);
      if (count > 0) done += count;
    }
    return image;
  });
}

absl::StatusOr<FileImage> FileImage::Copy(absl::string_view bytes) {
  if (bytes.empty()) return FileImage();
  PLIANT_ASSIGN_OR_RETURN(FileImage image, Allocate(bytes.size()));
  std::memcpy(image.data_, bytes.data(), bytes.size());
  return image;
}

absl::StatusOr<FileImage> FileImage::Allocate(size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", size, " bytes for the compiled model"));
  }
  madvise(data, size, MADV_HUGEPAGE);  // Every call streams through the weights.
  return FileImage(data, size);
}

FileImage::~FileImage() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace pliant::proto
