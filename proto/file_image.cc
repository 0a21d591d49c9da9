#include "proto/file_image.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "proto/address_space.h"
#include "shape_analysis/status.h"

namespace pliant::proto {

absl::StatusOr<FileImage> FileImage::Map(const InputFile& file) {
  if (file.size() == 0) return FileImage();
  void* data = mmap(nullptr, file.size(), PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (data == MAP_FAILED) {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrCat("cannot map '", file.path(), "'"));
  }
  FileImage image(data, file.size());
  // Afterwards, since a mapped file counts towards fewer limits than memory does.
  PLIANT_RETURN_IF_ERROR(RequireRoom(0, "the model"));
  return image;
}

absl::StatusOr<FileImage> FileImage::Read(const InputFile& file) {
  if (file.size() == 0) return FileImage();
  PLIANT_ASSIGN_OR_RETURN(FileImage image, Allocate(file.size()));
  PLIANT_RETURN_IF_ERROR(file.ReadInto(image.data_, 0, image.size_));
  return image;
}

absl::StatusOr<FileImage> FileImage::Read(const std::string& path) {
  PLIANT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  return Read(file);
}

absl::StatusOr<FileImage> FileImage::Copy(absl::string_view bytes) {
  if (bytes.empty()) return FileImage();
  PLIANT_ASSIGN_OR_RETURN(FileImage image, Allocate(bytes.size()));
  std::memcpy(image.data_, bytes.data(), bytes.size());
  return image;
}

absl::StatusOr<FileImage> FileImage::Allocate(size_t size) {
  PLIANT_RETURN_IF_ERROR(RequireRoom(size, "the model"));
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", size, " bytes for the model"));
  }
  madvise(data, size, MADV_HUGEPAGE);  // Every call streams through the weights.
  return FileImage(data, size);
}

FileImage::~FileImage() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace pliant::proto
