#include "compiler/onnx/source.h"

#include <climits>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "proto/file.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {

namespace fs = std::filesystem;

absl::StatusOr<Source> Source::Read(const std::string& path) {
  Source source(absl::StrCat("'", path, "'"), ExternalFiles(path));
  PLIANT_ASSIGN_OR_RETURN(const proto::InputFile file, proto::InputFile::Open(path));
  // A huge file is refused before it fills the memory.
  PLIANT_ASSIGN_OR_RETURN(const std::string start, file.ReadStart(kTellingBytes));
  PLIANT_RETURN_IF_ERROR(source.CheckStart(start, file.size()));
  PLIANT_ASSIGN_OR_RETURN(source.image_, proto::FileImage::Read(file));
  source.bytes_ = source.image_.bytes();
  source.is_stored_ = file.status().st_nlink > 0;
  return source;
}

absl::StatusOr<Source> Source::InMemory(absl::string_view bytes, FilesInMemory external) {
  Source source("the model in memory", ExternalFiles("", std::move(external)));
  PLIANT_RETURN_IF_ERROR(source.CheckStart(bytes, bytes.size()));
  source.bytes_ = bytes;
  return source;
}

absl::Status Source::CheckStart(absl::string_view start, size_t size) const {
  const auto refusal = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(name_, " is ", why));
  };
  if (proto::HasMagic(start)) {
    return refusal(
        "compiled already, not an ONNX model; give the model that it came from or, if you trust "
        "it to run code here, load it as a .pliant file");
  }
  if (IsLfsPointer(start)) {
    return refusal("a Git LFS pointer, not a model; fetch the model with `git lfs pull`");
  }
  if (size > INT_MAX) {
    return refusal("over the 2 GiB that an ONNX file can hold; save it with external data");
  }
  return absl::OkStatus();
}

void Source::DropBytes() {
  const proto::FileImage dropped = std::move(image_);
  bytes_ = {};
}

absl::Status RefuseToOverwrite(const std::string& path, const std::string& output) {
  std::error_code ignored;
  if (!fs::is_regular_file(output, ignored)) return absl::OkStatus();
  const auto refusal = [&](absl::string_view what) {
    return absl::InvalidArgumentError(
        absl::StrCat("the output '", output, "' would overwrite ", what, "; choose another name"));
  };
  if (fs::equivalent(path, output, ignored)) return refusal("the model itself");
  PLIANT_ASSIGN_OR_RETURN(const Source source, Source::Read(path));
  for (const std::string& location : ExternalLocations(source.bytes())) {
    if (fs::equivalent(fs::path(path).parent_path() / location, output, ignored)) {
      return refusal("the model's external data");
    }
  }
  return absl::OkStatus();
}

}  // namespace pliant::onnx
