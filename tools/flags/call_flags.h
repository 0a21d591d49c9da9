// The flags that say how to load and call a model.
#ifndef PLIANT_TOOLS_FLAGS_CALL_FLAGS_H_
#define PLIANT_TOOLS_FLAGS_CALL_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/model.h"
#include "tools/flags/flags.h"
#include "tools/tensors/tensor_file.h"

namespace pliant::tools {

inline constexpr Flag kInputFlag = {"--input", "NAME=FILE",
                                    "Read an input from a .npy file or an ONNX .pb tensor.", true};
inline constexpr Flag kThreadsFlag = {
    "--threads", "N", "Threads for each call. The default is one for each CPU that may be used."};
inline constexpr Flag kDeviceFlag = {"--device", "N",
                                     "Which GPU of the model's target to use. The default is 0."};
inline constexpr Flag kMemoryLimitFlag = {
    "--memory-limit", "BYTES",
    "Refuse a call that needs more, such as 512M or 2G. The default is the device's memory."};
inline constexpr Flag kSeedFlag = {"--seed", "N",
                                   "Make random operators draw the same numbers in every call."};
inline constexpr Flag kForceVersionFlag = {
    "--force-version", "K",
    "For tests: in each kernel, run number K mod N of the N versions whose guards hold."};
inline constexpr Flag kGuardPagesFlag = {
    "--guard-pages", "SIDE", "For tests: put an inaccessible page after or before each buffer."};

struct CallRequest {
  LoadOptions load;
  RunOptions run;
  std::vector<std::string> inputs;  // NAME=FILE
};

absl::StatusOr<CallRequest> ReadCallFlags(const Arguments& arguments);

// Reads the file of each NAME=FILE. Either part may contain '=', so the signature's names decide
// where to split.
absl::StatusOr<std::vector<NamedTensor>> ReadInputs(absl::Span<const std::string> inputs,
                                                    const Signature& signature);

// Valid while `tensors` is unchanged.
std::vector<NamedInput> ViewsOf(absl::Span<const NamedTensor> tensors);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_FLAGS_CALL_FLAGS_H_
