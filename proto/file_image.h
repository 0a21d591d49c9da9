// The bytes of a file in memory.
#ifndef PLIANT_PROTO_FILE_IMAGE_H_
#define PLIANT_PROTO_FILE_IMAGE_H_

#include <cstddef>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/input_file.h"

namespace pliant::proto {

// Owns bytes that start on a page boundary and never move.
class FileImage {
 public:
  // Only for a file that will not be overwritten in place, which would change the bytes, or end the
  // process with SIGBUS.
  static absl::StatusOr<FileImage> Map(const InputFile& file);
  // Reads a regular file into memory of its own.
  static absl::StatusOr<FileImage> Read(const InputFile& file);
  static absl::StatusOr<FileImage> Read(const std::string& path);
  static absl::StatusOr<FileImage> Copy(absl::string_view bytes);

  FileImage() = default;
  FileImage(FileImage&& other) noexcept { *this = std::move(other); }
  FileImage& operator=(FileImage&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~FileImage();

  absl::string_view bytes() const { return {data_, size_}; }

 private:
  FileImage(void* data, size_t size) : data_(static_cast<char*>(data)), size_(size) {}
  static absl::StatusOr<FileImage> Allocate(size_t size);

  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_FILE_IMAGE_H_
