// What `pliant inspect` knows about a compiled model, and its three ways to print that.
#ifndef PLIANT_TOOLS_INSPECT_INSPECTION_H_
#define PLIANT_TOOLS_INSPECT_INSPECTION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/file.h"
#include "runtime/model.h"
#include "runtime/plan/preview.h"

namespace pliant::tools {

struct InspectedKernel {
  const proto::Kernel* kernel = nullptr;
  std::string device;  // Where it runs: "cpu", or the GPU target
  // The branches and loops around it, outermost first, such as "loop 1 > branch 2, else".
  std::string scope;
  // The version that the previewed call runs, where that is known.
  std::optional<std::string> picked;
};

// Points into the file.
struct Inspection {
  const proto::VerifiedFile* file = nullptr;
  Signature signature;
  std::vector<InspectedKernel> kernels;  // In the plan's order
  // Kernel steps in one call, counting the larger side of a branch and one pass through a loop.
  int64_t launches = 0;
  // The steps that pass data from one buffer to another without a kernel, as (from, to).
  std::vector<std::pair<uint32_t, uint32_t>> transfers;

  std::map<std::string, int64_t> dims;
  std::optional<CallPreview> call;  // At `dims`
};

// In the plan's order. They point into `program`.
std::vector<InspectedKernel> ListKernels(const proto::Program& program);

// Previews a call if `dims` are given, or if the model needs none. A fixed dim may be left out.
absl::StatusOr<Inspection> Inspect(const proto::VerifiedFile& file,
                                   const std::map<std::string, int64_t>& dims, int threads);

// Such as "float32[batch, 384]".
std::string SpecText(const TensorSpec& spec);

// Such as "on cuda", or "on the host: " and the reason.
std::string PlaceText(const InspectedKernel& entry);

void PrintAsText(const Inspection& inspection, std::ostream& out);
void PrintAsJson(const Inspection& inspection, std::ostream& out);
void PrintAsDot(const Inspection& inspection, std::ostream& out);

// The sizes, by name, that checks at the start of a call insist on, as after --dim NAME=N.
// `program` must have been validated.
std::map<std::string, int64_t> FixedDims(const proto::Program& program);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_INSPECT_INSPECTION_H_
