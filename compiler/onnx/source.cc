#include "compiler/onnx/source.h"

#include <climits>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "proto/file.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {

namespace fs = std::filesystem;

Source::Source(const std::string& path)
    : name_(path.empty() ? "the model in memory" : absl::StrCat("'", path, "'")), external_(path) {}

absl::StatusOr<Source> Source::Map(const std::string& path) {
  PLIANT_ASSIGN_OR_RETURN(proto::FileImage image, proto::FileImage::Map(path));
  const absl::string_view bytes = image.bytes();
  return Checked(path, std::move(image), bytes);
}

absl::StatusOr<Source> Source::Read(const std::string& path) {
  // A huge file is refused before it fills the memory.
  PLIANT_RETURN_IF_ERROR(Map(path).status());
  PLIANT_ASSIGN_OR_RETURN(proto::FileImage image, proto::FileImage::Read(path));
  const absl::string_view bytes = image.bytes();
  return Checked(path, std::move(image), bytes);
}

absl::StatusOr<Source> Source::InMemory(absl::string_view bytes) { return Checked("", {}, bytes); }

absl::StatusOr<Source> Source::Checked(const std::string& path, proto::FileImage image,
                                       absl::string_view bytes) {
  Source source(path);
  const auto refusal = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(source.name(), " is ", why));
  };
  if (proto::HasMagic(bytes)) {
    return refusal(
        "compiled already, not an ONNX model; give the model that it came from or, if you trust "
        "it to run code here, load it as a .pliant file");
  }
  if (IsLfsPointer(bytes)) {
    return refusal("a Git LFS pointer, not a model; fetch the model with `git lfs pull`");
  }
  if (bytes.size() > INT_MAX) {
    return refusal("over the 2 GiB that an ONNX file can hold; save it with external data");
  }
  source.image_ = std::move(image);
  source.bytes_ = bytes;
  return source;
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
  PLIANT_ASSIGN_OR_RETURN(const Source source, Source::Map(path));
  for (const std::string& location : ExternalLocations(source.bytes())) {
    if (fs::equivalent(fs::path(path).parent_path() / location, output, ignored)) {
      return refusal("the model's external data");
    }
  }
  return absl::OkStatus();
}

}  // namespace pliant::onnx
