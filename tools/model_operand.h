// MODEL on a command line: a .pliant file, or an ONNX model to compile in this process.
#ifndef PLIANT_TOOLS_MODEL_OPERAND_H_
#define PLIANT_TOOLS_MODEL_OPERAND_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "proto/file.h"
#include "runtime/model.h"
#include "tools/compile_flags.h"

namespace pliant::tools {

// Goes by the first bytes, and by the extension only if they are of neither format.
absl::StatusOr<bool> IsCompiledModel(const std::string& path);

// For both, a compiler's flag with a compiled model is a UsageError.
absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::string& path,
                                                 const CompileRequest& request,
                                                 const LoadOptions& options);
// Links no code, so it serves a file for any CPU.
absl::StatusOr<proto::VerifiedFile> OpenModel(const std::string& path,
                                              const CompileRequest& request);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_MODEL_OPERAND_H_
