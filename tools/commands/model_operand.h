// MODEL on a command line: a .pliant file, or an ONNX model to compile in this process.
#ifndef PLIANT_TOOLS_COMMANDS_MODEL_OPERAND_H_
#define PLIANT_TOOLS_COMMANDS_MODEL_OPERAND_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/jit/recompiler.h"
#include "proto/file.h"
#include "runtime/model.h"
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

  absl::StatusOr<std::unique_ptr<Model>> Load(const LoadOptions& given) const;
  // Links no code, so it serves a file for any CPU.
  absl::StatusOr<proto::VerifiedFile> Open() const;

 private:
  std::string path_;
  std::optional<proto::VerifiedFile> compiled_;  // Set if `path_` is an ONNX model
  std::shared_ptr<const jit::Recompiler> recompiler_;
};

// Resolve, then Load.
absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::string& path,
                                                 const CompileRequest& request,
                                                 const LoadOptions& options);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_COMMANDS_MODEL_OPERAND_H_
