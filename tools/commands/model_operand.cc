#include "tools/commands/model_operand.h"

#include <unistd.h>

#include <functional>
#include <iostream>
#include <variant>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/jit/device_code_cache.h"
#include "compiler/jit/recompiler.h"
#include "proto/input_file.h"
#include "shape_analysis/status.h"
#include "tools/text/escape.h"
#include "tools/text/progress_line.h"

namespace pliant::tools {
namespace {

// Calls `compile` with `options`.
template <typename CompileWith>
auto ShowingProgress(CompileOptions options, CompileWith compile) {
  if (isatty(STDERR_FILENO) == 0) return compile(options);
  ProgressLine line([](const std::string& text) { std::cerr << text; }, std::chrono::seconds(1));
  options.progress = [&](absl::string_view stage) { line.SetStage(stage); };
  return compile(options);
}

void ShowWarning(const std::string& text) { std::cerr << "warning: " << Printable(text) << '\n'; }

absl::StatusOr<jit::FirstVersion> FindOrCompile(const std::string& path, CompileRequest request) {
  request.options.recompiles = true;
  std::vector<std::string> warnings;  // They wait until the line of progress is erased.
  absl::StatusOr<jit::FirstVersion> first =
      ShowingProgress(request.options, [&](const CompileOptions& options) {
        return jit::CompileFile(path, options, request.cache,
                                [&](const std::string& text) { warnings.push_back(text); });
      });
  for (const std::string& text : warnings) ShowWarning(text);
  return first;
}

absl::StatusOr<proto::VerifiedFile> FileOf(const jit::Compiled& compiled) {
  if (const auto* entry = std::get_if<jit::Entry>(&compiled)) return entry->file;
  return proto::VerifiedFile::FromArtifact(std::get<proto::Artifact>(compiled));
}

absl::StatusOr<std::unique_ptr<Model>> LoadCompiled(
    const proto::VerifiedFile& file, const std::optional<jit::CacheOptions>& device_code,
    LoadOptions options) {
  if (device_code)
    options.code_cache = std::make_shared<jit::DeviceCodeCache>(*device_code, ShowWarning);
  return Model::LoadVerified(file, options);
}

absl::StatusOr<std::shared_ptr<const Model>> LoadVersion(
    const std::shared_ptr<const jit::Recompiler>& recompiler,
    const std::optional<jit::CacheOptions>& device_code, const std::string& assume,
    const LoadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const jit::Compiled compiled, recompiler->Compile(assume, ShowWarning));
  PLIANT_ASSIGN_OR_RETURN(const proto::VerifiedFile file, FileOf(compiled));
  return LoadCompiled(file, device_code, options);
}

}  // namespace

absl::StatusOr<bool> IsCompiledModel(const std::string& path) {
  constexpr absl::string_view kOnnxIrVersionTag = "\x08";
  PLIANT_ASSIGN_OR_RETURN(const proto::InputFile file, proto::InputFile::Open(path));
  PLIANT_ASSIGN_OR_RETURN(const std::string start, file.ReadStart(onnx::kTellingBytes));
  if (!proto::HasMagic(start)) {
    return !absl::StartsWith(start, kOnnxIrVersionTag) && path.ends_with(".pliant");
  }
  if (!absl::EndsWithIgnoreCase(path, ".onnx")) return true;
  return absl::InvalidArgumentError(absl::StrCat(
      "'", path,
      "' is named as an ONNX model, but is compiled already, and so holds machine code; if you "
      "trust it as you would a program, give it a name that ends in .pliant"));
}

absl::StatusOr<proto::Artifact> CompileShowingProgress(const std::string& onnx_path,
                                                       CompileOptions options) {
  return ShowingProgress(std::move(options),
                         [&](const CompileOptions& shown) { return Compile(onnx_path, shown); });
}

absl::StatusOr<ModelOperand> ModelOperand::Resolve(const std::string& path,
                                                   const CompileRequest& request) {
  ModelOperand operand;
  operand.path_ = path;
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(path));
  if (!compiled) {
    PLIANT_ASSIGN_OR_RETURN(const jit::FirstVersion first, FindOrCompile(path, request));
    PLIANT_ASSIGN_OR_RETURN(operand.compiled_, FileOf(first.compiled));
    operand.device_code_ = first.device_code;
    if (first.recompiler != nullptr)
      operand.recompile_ = std::bind_front(LoadVersion, first.recompiler, first.device_code);
  } else if (!request.flag_given.empty()) {
    return UsageError(absl::StrCat(request.flag_given, " is for compiling an ONNX model, but '",
                                   path, "' is compiled already"));
  }
  return operand;
}

absl::StatusOr<std::unique_ptr<Model>> ModelOperand::Load(LoadOptions options) const {
  options.recompile = recompile_;
  absl::StatusOr<std::unique_ptr<Model>> model =
      compiled_ ? LoadCompiled(*compiled_, device_code_, options) : Model::Load(path_, options);
  if (model.ok() && !(*model)->warning().empty()) ShowWarning((*model)->warning());
  return model;
}

}  // namespace pliant::tools
