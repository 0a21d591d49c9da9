// MODEL on a command line: a .pliant file, or an ONNX model to compile in this process.
#ifndef PLIANT_TOOLS_COMMANDS_MODEL_OPERAND_H_
#define PLIANT_TOOLS_COMMANDS_MODEL_OPERAND_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/jit/jit.h"
#include "proto/file.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tools/flags/compile_flags.h"

namespace pliant::tools {

// Goes by the first bytes, and by the extension only if they are of neither format. Refuses a
// compiled model that is named *.onnx, since whoever gives that name expects to run no code.
absl::StatusOr<bool> IsCompiledModel(const std::string& path);

// Compile, with a line of progress if standard error is a terminal.
absl::StatusOr<proto::Artifact> CompileShowingProgress(const std::string& onnx_path,
                                                       CompileOptions options);

class ModelOperand {
 public:
  // Compiles an ONNX model, unless the cache has it. With a compiled one, a compiler's flag is a
  // UsageError.
  static absl::StatusOr<ModelOperand> Resolve(const std::string& path,
                                              const CompileRequest& request);

  // Shows the model's warning, if it has one.
  absl::StatusOr<std::unique_ptr<Model>> Load(LoadOptions options) const;
  // Links no code, so it serves a file for any CPU.
  absl::StatusOr<proto::VerifiedFile> Open() const {
    return compiled_ ? *compiled_ : proto::VerifiedFile::Open(path_);
  }

 private:
  std::string path_;
  std::optional<proto::VerifiedFile> compiled_;  // Set if `path_` is an ONNX model
  std::optional<jit::CacheOptions> device_code_;
  Recompile recompile_;
};

// Resolve, then Load.
inline absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::string& path,
                                                        const CompileRequest& request,
                                                        const LoadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const ModelOperand operand, ModelOperand::Resolve(path, request));
  return operand.Load(options);
}

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_COMMANDS_MODEL_OPERAND_H_
