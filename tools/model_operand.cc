#include "tools/model_operand.h"

#include <unistd.h>

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/file_image.h"
#include "shape_analysis/status.h"
#include "tools/progress_line.h"

namespace pliant::tools {

absl::StatusOr<bool> IsCompiledModel(const std::string& path) {
  constexpr absl::string_view kOnnxIrVersionTag = "\x08";
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage image, proto::FileImage::Map(path));
  if (proto::HasMagic(image.bytes())) return true;
  return !absl::StartsWith(image.bytes(), kOnnxIrVersionTag) && path.ends_with(".pliant");
}

absl::StatusOr<proto::Artifact> CompileShowingProgress(const std::string& onnx_path,
                                                       CompileOptions options) {
  if (isatty(STDERR_FILENO) == 0) return Compile(onnx_path, options);
  ProgressLine line([](const std::string& text) { std::cerr << text; }, std::chrono::seconds(1));
  options.progress = [&](absl::string_view stage) { line.SetStage(stage); };
  return Compile(onnx_path, options);
}

absl::StatusOr<ModelOperand> ModelOperand::Resolve(const std::string& path,
                                                   const CompileRequest& request) {
  ModelOperand operand;
  operand.path_ = path;
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(path));
  if (!compiled) {
    PLIANT_ASSIGN_OR_RETURN(const proto::Artifact artifact,
                            CompileShowingProgress(path, request.options));
    PLIANT_ASSIGN_OR_RETURN(operand.compiled_, proto::VerifiedFile::FromArtifact(artifact));
  } else if (!request.flag_given.empty()) {
    return UsageError(absl::StrCat(request.flag_given, " is for compiling an ONNX model, but '",
                                   path, "' is compiled already"));
  }
  return operand;
}

absl::StatusOr<std::unique_ptr<Model>> ModelOperand::Load(const LoadOptions& options) const {
  return compiled_ ? Model::LoadVerified(*compiled_, options) : Model::Load(path_, options);
}

absl::StatusOr<proto::VerifiedFile> ModelOperand::Open() const {
  if (compiled_) return *compiled_;
  return proto::VerifiedFile::Open(path_);
}

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::string& path,
                                                 const CompileRequest& request,
                                                 const LoadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const ModelOperand operand, ModelOperand::Resolve(path, request));
  return operand.Load(options);
}

}  // namespace pliant::tools
