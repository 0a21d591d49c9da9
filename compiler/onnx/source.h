// An ONNX model before it is parsed. This header needs no MLIR.
#ifndef PLIANT_COMPILER_ONNX_SOURCE_H_
#define PLIANT_COMPILER_ONNX_SOURCE_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/onnx/file/external_data.h"
#include "proto/file_image.h"

namespace pliant::onnx {

class Source {
 public:
  // Each refuses what is plainly no ONNX model, such as a compiled one.

  // Reads the file, so that bytes() stay the same whatever becomes of it.
  static absl::StatusOr<Source> Read(const std::string& path);
  // Copies neither the model's bytes nor those of its external data.
  static absl::StatusOr<Source> InMemory(absl::string_view bytes, FilesInMemory external = {});

  // Whether the model is in a folder already. One that was read from a memfd is not.
  bool is_stored() const { return is_stored_; }
  // What a message calls it.
  const std::string& name() const { return name_; }
  absl::string_view bytes() const { return bytes_; }
  ExternalFiles& external() { return external_; }

  // Frees bytes(), and keeps the rest.
  void DropBytes();

 private:
  Source(std::string name, ExternalFiles external)
      : name_(std::move(name)), external_(std::move(external)) {}

  // `start` is the first bytes of a model of `size` bytes.
  absl::Status CheckStart(absl::string_view start, size_t size) const;

  std::string name_;
  proto::FileImage image_;
  absl::string_view bytes_;
  ExternalFiles external_;
  bool is_stored_ = false;
};

// Fails if writing `output` would destroy the model at `path` or its external data.
absl::Status RefuseToOverwrite(const std::string& path, const std::string& output);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_SOURCE_H_
