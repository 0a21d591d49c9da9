// The files beside an ONNX model that hold its tensors. This header needs no MLIR.
#ifndef PLIANT_COMPILER_ONNX_EXTERNAL_DATA_H_
#define PLIANT_COMPILER_ONNX_EXTERNAL_DATA_H_

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/file_image.h"

namespace pliant::onnx {

bool IsLfsPointer(absl::string_view contents);

// The locations that the tensors of an encoded model name, wherever in it they are. Steps over the
// weights without reading them. For a damaged model, it gives those before the damage.
std::set<std::string> ExternalLocations(absl::string_view model);

// Gives one answer for a location however often it is asked, even if the file is replaced.
class ExternalFiles {
 public:
  using File = absl::StatusOr<std::shared_ptr<const proto::FileImage>>;

  // `model_path` is empty for a model that has no file.
  explicit ExternalFiles(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}

  // Refuses whatever leads out of the model's folder. All spellings of a file give one image. An
  // error continues a sentence about a tensor.
  const File& Map(const std::string& location);

  // All that Map has been asked, and its answers.
  const std::map<std::string, File>& by_location() const { return by_location_; }

  // Whether the file system has seen one of the mapped files written to or replaced since.
  bool AnyTouched() const;

 private:
  struct Mapped {
    std::shared_ptr<const proto::FileImage> image;
    struct stat status;
  };

  File MapAnew(const std::string& location);

  std::filesystem::path model_path_;
  std::map<std::string, File> by_location_;
  std::map<std::string, Mapped> by_path_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EXTERNAL_DATA_H_
