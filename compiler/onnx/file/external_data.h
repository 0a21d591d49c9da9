// The files beside an ONNX model that hold its tensors. This header needs no MLIR.
#ifndef PLIANT_COMPILER_ONNX_FILE_EXTERNAL_DATA_H_
#define PLIANT_COMPILER_ONNX_FILE_EXTERNAL_DATA_H_

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/input_file.h"

namespace pliant::onnx {

// So many of a file's first bytes tell what kind it is.
inline constexpr size_t kTellingBytes = 64;

bool IsLfsPointer(absl::string_view contents);

// The locations that the tensors of an encoded model name, wherever in it they are. Steps over the
// weights without reading them. For a damaged model, it gives those before the damage.
std::set<std::string> ExternalLocations(absl::string_view model);

// One file of external data, as it was when it was found. It is never mapped, and holds no
// descriptor, since a model may have a file for each of its tensors.
class ExternalFile {
 public:
  explicit ExternalFile(const proto::InputFile& file)
      : path_(file.path()), status_(file.status()), size_(file.size()) {}
  explicit ExternalFile(absl::string_view contents) : contents_(contents), size_(contents.size()) {}

  size_t size() const { return size_; }
  // Present for a file that was given in memory.
  std::optional<absl::string_view> contents() const { return contents_; }

  // The range must lie within size(). Fails if the file has been changed or replaced since it was
  // found. An error continues a sentence about a tensor.
  absl::Status ReadInto(char* destination, size_t offset, size_t bytes) const;

 private:
  std::string path_;
  struct stat status_ = {};
  std::optional<absl::string_view> contents_;
  size_t size_;
};

// The contents of each file, by the location that the model gives.
using FilesInMemory = std::map<std::string, absl::string_view>;

// Gives one answer for a location however often it is asked, even if the file is replaced.
class ExternalFiles {
 public:
  using File = absl::StatusOr<std::shared_ptr<const ExternalFile>>;

  // `model_path` is empty for a model that has no file. Only such a model uses `in_memory`.
  explicit ExternalFiles(std::filesystem::path model_path, FilesInMemory in_memory = {})
      : model_path_(std::move(model_path)), in_memory_(std::move(in_memory)) {}

  // Refuses whatever leads out of the model's folder. All spellings of a file give one object. An
  // error continues a sentence about a tensor.
  const File& Find(const std::string& location);

  // All that Find has been asked, and its answers.
  const std::map<std::string, File>& by_location() const { return by_location_; }

 private:
  File FindAnew(const std::string& location);

  std::filesystem::path model_path_;
  FilesInMemory in_memory_;
  std::map<std::string, File> by_location_;
  std::map<std::string, std::shared_ptr<const ExternalFile>> by_path_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_EXTERNAL_DATA_H_
