// What a call would do at given input dims, found without linking or running any code.
#ifndef PLIANT_RUNTIME_PLAN_PREVIEW_H_
#define PLIANT_RUNTIME_PLAN_PREVIEW_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/model.h"

namespace pliant {

namespace proto {
class VerifiedFile;
}  // namespace proto

struct KernelPreview {
  std::string name;
  std::string kind;
  std::optional<std::string> version;  // Absent if the inputs' values, or a GPU, decide it.
};

struct CallPreview {
  // The code that this CPU would load, or else the file's first. For a GPU, the GPU's.
  std::string code_level;
  // Likewise for the kernels that a GPU leaves to the host. Set only by the preview of a file.
  std::string host_code_level;
  // In order, without those inside a branch or a loop. They are those for a batch with no padding.
  std::vector<KernelPreview> kernels;
  // For each output. A dim is absent if the inputs' values decide it.
  std::vector<std::vector<std::optional<int64_t>>> output_dims;

  int64_t arena_bytes = 0;
  int64_t output_bytes = 0;
  int64_t pool_bytes = 0;  // Buffers allocated in mid-plan
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;  // Of all threads together
  int64_t staging_bytes = 0;  // A GPU's copies of the inputs and outputs
  int64_t peak_bytes = 0;     // The sum of the above. Weights and inputs are not counted.
  // False if branches, loops, data-dependent sizes or an unknown GPU may add to these.
  bool complete = true;
};

// Validates the plan, as loading does, and returns its signature.
absl::StatusOr<Signature> ReadSignature(const proto::VerifiedFile& file);

// `dims` needs a value for each named dim of the inputs (DimSpec::text), and no others. Fails as a
// call would if they fail a check. `threads` is as in LoadOptions.
absl::StatusOr<CallPreview> PreviewCall(const proto::VerifiedFile& file,
                                        const std::map<std::string, int64_t>& dims,
                                        int threads = 0);

// For a loaded model. `inputs` are as for RunByPosition, but their data is not looked at.
absl::StatusOr<CallPreview> PreviewCall(const Model& model, absl::Span<const TensorView> inputs);

}  // namespace pliant

#endif  // PLIANT_RUNTIME_PLAN_PREVIEW_H_
