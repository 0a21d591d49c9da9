#include "tools/model_operand.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/compile.h"
#include "proto/file_image.h"
#include "shape_analysis/status.h"

namespace pliant::tools {

absl::StatusOr<bool> IsCompiledModel(const std::string& path) {
  constexpr absl::string_view kOnnxIrVersionTag = "\x08";
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage image, proto::FileImage::Map(path));
  if (proto::HasMagic(image.bytes())) return true;
  return !absl::StartsWith(image.bytes(), kOnnxIrVersionTag) && path.ends_with(".pliant");
}

absl::StatusOr<ModelOperand> ModelOperand::Resolve(const std::string& path,
                                                   const CompileRequest& request) {
  ModelOperand operand;
  operand.path_ = path;
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(path));
  if (!compiled) {
    PLIANT_ASSIGN_OR_RETURN(const proto::Artifact artifact, Compile(path, request.options));
    PLIANT_ASSIGN_OR_RETURN(operand.compiled_, proto::Serialize(artifact));
  } else if (!request.flag_given.empty()) {
    return UsageError(absl::StrCat(request.flag_given, " is for compiling an ONNX model, but '",
                                   path, "' is compiled already"));
  }
  return operand;
}

absl::StatusOr<std::unique_ptr<Model>> ModelOperand::Load(const LoadOptions& options) const {
  return compiled_ ? Model::LoadFromBytes(*compiled_, options) : Model::Load(path_, options);
}

absl::StatusOr<proto::VerifiedFile> ModelOperand::Open() const {
  return compiled_ ? proto::VerifiedFile::FromBytes(*compiled_) : proto::VerifiedFile::Open(path_);
}

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::string& path,
                                                 const CompileRequest& request,
                                                 const LoadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const ModelOperand operand, ModelOperand::Resolve(path, request));
  return operand.Load(options);
}

}  // namespace pliant::tools
