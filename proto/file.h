// Writing and reading .pliant files. docs/format.md describes the bytes.
#ifndef PLIANT_PROTO_FILE_H_
#define PLIANT_PROTO_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/file_image.h"
#include "proto/model.pb.h"

namespace pliant::proto {

inline constexpr uint32_t kFormatVersion = 1;

// The weights start on a multiple of this, in the file and in memory.
inline constexpr size_t kWeightsAlignment = 4096;

// What the compiler produces.
struct Artifact {
  Program program;
  std::string weights;
};

// The bytes of the .pliant file. Fails if they would be 2 GiB or more.
absl::StatusOr<std::string> Serialize(const Artifact& artifact);

// Writes the .pliant file. `path` afterwards holds either all of it or what it held before.
absl::Status WriteFile(const Artifact& artifact, const std::string& path);

// Whether `bytes` begin as a .pliant file of any version does. The first 8 decide.
bool HasMagic(absl::string_view bytes);

struct ReadOptions {
  bool copy = false;  // Read the file into memory, so that it may be overwritten in place.
  bool verify_weights = true;
};

// A .pliant file whose framing and checksums are right. Whether its plan makes sense is a question
// for the runtime.
class VerifiedFile {
 public:
  static absl::StatusOr<VerifiedFile> Open(const std::string& path,
                                           const ReadOptions& options = {});
  // Copies `bytes`.
  static absl::StatusOr<VerifiedFile> FromBytes(absl::string_view bytes,
                                                const ReadOptions& options = {});

  const Program& program() const { return program_; }
  // Stays at the same address when this object is moved.
  absl::string_view weights() const { return weights_; }
  uint32_t format_version() const { return format_version_; }
  size_t file_bytes() const { return image_.bytes().size(); }

  // Gives up the memory that weights() points into, for a caller that is done with the program.
  FileImage TakeImage() && { return std::move(image_); }

 private:
  explicit VerifiedFile(FileImage image) : image_(std::move(image)) {}
  static absl::StatusOr<VerifiedFile> Verify(FileImage image, absl::string_view subject,
                                             const ReadOptions& options);

  FileImage image_;
  Program program_;
  absl::string_view weights_;
  uint32_t format_version_ = 0;
};

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_FILE_H_
