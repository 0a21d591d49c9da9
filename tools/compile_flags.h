// The flags that say how to compile an ONNX model.
#ifndef PLIANT_TOOLS_COMPILE_FLAGS_H_
#define PLIANT_TOOLS_COMPILE_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/compile.h"
#include "tools/dim_flag.h"
#include "tools/flags.h"

namespace pliant::tools {

// All but --dim, whose meaning depends on the command.
absl::Span<const Flag> CompileFlags();

// --dim for a command that reads it as DimSizes::kFixAtCompileTime.
inline constexpr Flag kDimPromiseFlag = {
    "--dim", "NAME=N|MIN..MAX",
    "When compiling, promise an input dim's size or range. Each call checks it.", true};

// What --dim NAME=N means. A range is always for the compiler.
enum class DimSizes { kFixAtCompileTime, kUseInCalls };

struct CompileRequest {
  CompileOptions options;
  // One of the given flags that only a compiler can honour. Empty if there is none.
  std::string flag_given;
  std::vector<DimFlag> call_dims;  // With DimSizes::kUseInCalls; no ranges
};

absl::StatusOr<CompileRequest> ReadCompileFlags(const Arguments& arguments, DimSizes sizes);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_COMPILE_FLAGS_H_
