// The flags that say how to compile an ONNX model.
#ifndef PLIANT_TOOLS_FLAGS_COMPILE_FLAGS_H_
#define PLIANT_TOOLS_FLAGS_COMPILE_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/compile.h"
#include "compiler/jit/jit.h"
#include "tools/flags/flags.h"

namespace pliant::tools {

// All but --dim, whose meaning depends on the command.
absl::Span<const Flag> CompileFlags();

// --dim for a command that reads it as DimSizes::kFixAtCompileTime.
inline constexpr Flag kDimPromiseFlag = {
    "--dim", "NAME=N|MIN..MAX",
    "When compiling, promise an input dim's size or range. Each call checks it.", true};

// For the commands that keep what they compile.
inline constexpr Flag kNoCacheFlag = {"--no-cache", "",
                                      "Compile an ONNX model anew, and do not keep the result."};
inline constexpr Flag kCacheDirFlag = {
    "--cache-dir", "DIR",
    "Keep compiled ONNX models here. The default is $PLIANT_CACHE_DIR, or else "
    "$XDG_CACHE_HOME/pliant, or else ~/.cache/pliant."};
inline constexpr Flag kCacheLimitFlag = {
    "--cache-limit", "BYTES", "Past this, evict the models used longest ago. The default is 4G."};

// What --dim NAME=N means. A range is always for the compiler.
enum class DimSizes { kFixAtCompileTime, kUseInCalls };

struct CompileRequest {
  CompileOptions options;
  jit::CacheOptions cache;
  // One of the given flags that only a compiler can honour. Empty if there is none.
  std::string flag_given;
  std::vector<DimFlag> call_dims;  // With DimSizes::kUseInCalls; no ranges
};

absl::StatusOr<CompileRequest> ReadCompileFlags(const Arguments& arguments, DimSizes sizes);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_FLAGS_COMPILE_FLAGS_H_
