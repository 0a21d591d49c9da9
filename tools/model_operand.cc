#include "tools/model_operand.h"

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/compile.h"
#include "proto/file_image.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

// The bytes of a .pliant file for the model at `path`. Absent if it is such a file already.
absl::StatusOr<std::optional<std::string>> CompileIfOnnx(const std::string& path,
                                                         const CompileRequest& request) {
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(path));
  if (!compiled) {
    PLIANT_ASSIGN_OR_RETURN(const proto::Artifact artifact, Compile(path, request.options));
    return proto::Serialize(artifact);
  }
  if (request.flag_given.empty()) return std::nullopt;
  return UsageError(absl::StrCat(request.flag_given, " is for compiling an ONNX model, but '", path,
                                 "' is compiled already"));
}

}  // namespace

absl::StatusOr<bool> IsCompiledModel(const std::string& path) {
  constexpr absl::string_view kOnnxIrVersionTag = "\x08";
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage image, proto::FileImage::Map(path));
  if (proto::HasMagic(image.bytes())) return true;
  return !absl::StartsWith(image.bytes(), kOnnxIrVersionTag) && path.ends_with(".pliant");
}

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::string& path,
                                                 const CompileRequest& request,
                                                 const LoadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const std::optional<std::string> bytes, CompileIfOnnx(path, request));
  return bytes ? Model::LoadFromBytes(*bytes, options) : Model::Load(path, options);
}

absl::StatusOr<proto::VerifiedFile> OpenModel(const std::string& path,
                                              const CompileRequest& request) {
  PLIANT_ASSIGN_OR_RETURN(const std::optional<std::string> bytes, CompileIfOnnx(path, request));
  return bytes ? proto::VerifiedFile::FromBytes(*bytes) : proto::VerifiedFile::Open(path);
}

}  // namespace pliant::tools
