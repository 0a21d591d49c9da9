// An ONNX model before it is parsed. This header needs no MLIR.
#ifndef PLIANT_COMPILER_ONNX_SOURCE_H_
#define PLIANT_COMPILER_ONNX_SOURCE_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/onnx/external_data.h"
#include "proto/file_image.h"

namespace pliant::onnx {

class Source {
 public:
  // Each refuses what is plainly no ONNX model, such as a compiled one.
  static absl::StatusOr<Source> Map(const std::string& path);
  // Reads the file, so that bytes() stay the same whatever becomes of it.
  static absl::StatusOr<Source> Read(const std::string& path);
  // Does not copy `bytes`. Such a model cannot have external data.
  static absl::StatusOr<Source> InMemory(absl::string_view bytes);

  // What a message calls it.
  const std::string& name() const { return name_; }
  absl::string_view bytes() const { return bytes_; }
  ExternalFiles& external() { return external_; }

  // Frees bytes(), and keeps the rest.
  void DropBytes();

 private:
  explicit Source(const std::string& path);
  static absl::StatusOr<Source> Checked(const std::string& path, proto::FileImage image,
                                        absl::string_view bytes);

  std::string name_;
  proto::FileImage image_;
  absl::string_view bytes_;
  ExternalFiles external_;
};

// Fails if writing `output` would destroy the model at `path` or its external data.
absl::Status RefuseToOverwrite(const std::string& path, const std::string& output);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_SOURCE_H_
