// Compiles an ONNX model. This header needs no MLIR.
#ifndef PLIANT_COMPILER_COMPILE_H_
#define PLIANT_COMPILER_COMPILE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "compiler/onnx/source.h"
#include "proto/file.h"

namespace pliant {

enum class FusionLevel { kNone, kElementwise, kCompute, kStitch };
// When the rows of a batch that its mask marks as padding are left out.
enum class SkipPadding {
  kIfUnseen,  // Where no output depends on them
  kAlways,    // They are zero in an output that has them. A model with no mask is refused.
  kNever,
};

// The least precision in which the matmuls of a model may run, if that makes them faster.
enum class Precision { kModel, kBF16, kInt8 };

// Promises that the input dim `name` stays within [min, max]. Each call checks it.
struct DimRange {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

// The operators that the host program defines with kernels of its own.
// compiler/onnx/graph/custom_operators.h describes the questions and their answers.
struct CustomOperators {
  std::set<std::string> names;  // Such as "com.example.Scale"
  // If set, is asked what `answers` lacks.
  std::function<absl::StatusOr<std::string>(const std::string& question)> define;
  std::map<std::string, absl::StatusOr<std::string>> answers;
};

struct CompileOptions {
  // The name of a back end, as compiler/back_ends.h lists them. Its settings may follow, as in
  // "scratchpad:a=16K,b=16K".
  std::string target = "cpu";
  // A library of kernels that gets a version of those that it can run, such as "xnnpack"; or
  // "none".
  std::string library = "none";
  // For CUDA: lets cuBLASLt round the operands of an f32 matmul to TF32.
  bool allow_tf32 = false;
  // Such as "x86-64-v3". Empty means the best level that this machine runs. With a GPU, these are
  // for the kernels that run on the host.
  std::vector<std::string> cpu_levels;
  std::vector<DimRange> dims;
  Precision precision = Precision::kModel;
  FusionLevel fusion = FusionLevel::kStitch;
  SkipPadding skip_padding = SkipPadding::kIfUnseen;
  // Without this, each kernel has only its general version.
  bool versions = true;
  // Treats each dynamic input dim as unrelated to the others, whatever its name.
  bool ignore_dim_names = false;
  // Treats an initializer as a constant even if it is also listed as an input.
  bool freeze_initializers = false;
  // Gives each matmul by weights a version for the rows of several calls that run together, where
  // that is proved right. A model with state pairs has those versions anyway.
  bool join_calls = false;
  // What to assume in place of the likely case, as the error of a call spells it.
  std::string assume;
  // Whether a call that breaks an assumption will have the model compiled again. A model that
  // fails under what was only guessed then compiles, and fails in the calls that confirm the guess.
  bool recompiles = false;
  CustomOperators operators;
  // The source is IR, which is trusted, and not ONNX.
  bool source_is_ir = false;
  // If not empty, the folder that gets the IR after each stage.
  std::string dump_ir;
  // If not null, is told whether padding is skipped, why neighbouring kernels were not fused, and
  // of any version that a bug kept from being built.
  std::ostream* explain = nullptr;
  // If set, is called on the compiling thread as each stage begins, such as with "import".
  std::function<void(absl::string_view stage)> progress;
};

// What follows the name in `options.target`, divided at its commas.
inline std::vector<std::string> SettingsOf(const CompileOptions& options) {
  const size_t colon = options.target.find(':');
  if (colon == std::string::npos) return {};
  return absl::StrSplit(options.target.substr(colon + 1), ',', absl::SkipWhitespace());
}

// Refuses options that contradict each other.
absl::Status CheckOptions(const CompileOptions& options);

// Thread-safe. A model that is damaged or unsupported is an error that says why, and so is
// running out of address space.
absl::StatusOr<proto::Artifact> Compile(const std::string& onnx_path,
                                        const CompileOptions& options = {});
// The same for a model that has been opened, or is in memory. Drops its bytes once they are parsed.
absl::StatusOr<proto::Artifact> Compile(onnx::Source& source, const CompileOptions& options = {});

// Gives `options.operators` as plain data: only the names that the model may use, and every answer
// that compiling it will need. This takes an import, unless there are no such names.
absl::StatusOr<CustomOperators> ResolveOperators(onnx::Source& source,
                                                 const CompileOptions& options);

}  // namespace pliant

#endif  // PLIANT_COMPILER_COMPILE_H_
