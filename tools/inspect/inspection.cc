#include "tools/inspect/inspection.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

using Steps = google::protobuf::RepeatedPtrField<proto::Step>;

// Lists the kernels and the transfers of a plan.
class StepWalker {
 public:
  StepWalker(const proto::Program& program, Inspection& inspection)
      : program_(program), inspection_(inspection) {}

  // Returns the number of launches.
  int64_t Walk(const Steps& steps, const std::string& scope) {
    int64_t launches = 0;
    for (const proto::Step& step : steps) launches += Visit(step, scope);
    return launches;
  }

 private:
  int64_t Visit(const proto::Step& step, const std::string& scope) {
    if (step.has_kernel()) {
      const bool on_host = !step.kernel().host_reason().empty();
      const std::string& device = program_.code(on_host ? 1 : 0).target();
      inspection_.kernels.push_back({&step.kernel(), device, scope});
      return 1;
    }
    if (step.has_loop()) return Walk(step.loop().steps(), Inside(scope, "loop"));
    if (step.has_branch() && step.branch().is_shortcut()) {
      Walk(step.branch().then_steps(), Inside(scope, "packed path"));
      return Walk(step.branch().else_steps(), scope);
    }
    if (step.has_branch()) {
      const std::string branch = Inside(scope, "branch");
      const int64_t then_launches = Walk(step.branch().then_steps(), branch + ", then");
      return std::max(then_launches, Walk(step.branch().else_steps(), branch + ", else"));
    }
    auto& transfers = inspection_.transfers;
    if (step.has_copy()) transfers.emplace_back(step.copy().from(), step.copy().to());
    if (step.has_append()) transfers.emplace_back(step.append().from(), step.append().to());
    if (step.has_move()) transfers.emplace_back(step.move().from(), step.move().to());
    return 0;
  }

  std::string Inside(const std::string& scope, absl::string_view kind) {
    return absl::StrCat(scope, scope.empty() ? "" : " > ", kind, " ", ++regions_);
  }

  const proto::Program& program_;
  Inspection& inspection_;
  int regions_ = 0;
};

}  // namespace

std::vector<InspectedKernel> ListKernels(const proto::Program& program) {
  Inspection inspection;
  StepWalker(program, inspection).Walk(program.steps(), "");
  return std::move(inspection.kernels);
}

absl::StatusOr<Inspection> Inspect(const proto::VerifiedFile& file,
                                   const std::map<std::string, int64_t>& dims, int threads) {
  Inspection inspection = {.file = &file, .dims = dims};
  PLIANT_ASSIGN_OR_RETURN(inspection.signature, ReadSignature(file));
  inspection.launches = StepWalker(file.program(), inspection).Walk(file.program().steps(), "");
  inspection.dims.merge(FixedDims(file.program()));

  absl::StatusOr<CallPreview> call = PreviewCall(file, inspection.dims, threads);
  if (!call.ok()) {
    // Without dims nobody asked for a preview, which only a model of one shape can give.
    if (dims.empty()) return inspection;
    return call.status();
  }
  size_t next = 0;
  for (InspectedKernel& kernel : inspection.kernels) {
    if (kernel.scope.empty() && next < call->kernels.size()) {
      kernel.picked = call->kernels[next++].version;
    }
  }
  inspection.call = *std::move(call);
  return inspection;
}

std::string SpecText(const TensorSpec& spec) {
  const std::string dims = absl::StrJoin(
      spec.dims, ", ", [](std::string* text, const DimSpec& dim) { *text += dim.text; });
  return absl::StrCat(DTypeName(spec.dtype), "[", dims, "]");
}

std::string PlaceText(const InspectedKernel& entry) {
  const std::string& reason = entry.kernel->host_reason();
  return reason.empty() ? "on " + entry.device : "on the host: " + reason;
}

std::map<std::string, int64_t> FixedDims(const proto::Program& program) {
  if (program.steps().empty()) return {};
  std::map<uint32_t, std::pair<int64_t, int64_t>> ranges;
  for (const proto::Check& check : program.steps(0).evaluate().checks()) {
    if (!check.has_bounds()) continue;
    auto& [min, max] = ranges.try_emplace(check.bounds().symbol(), 0, INT64_MAX).first->second;
    min = std::max(min, check.bounds().min());
    max = std::min(max, check.bounds().max());
  }
  std::map<std::string, int64_t> sizes;
  for (const proto::Input& input : program.inputs()) {
    for (const uint32_t dim : input.dims()) {
      const auto range = ranges.find(dim);
      if (range == ranges.end() || range->second.first != range->second.second) continue;
      sizes[program.exprs(dim).name()] = range->second.first;
    }
  }
  return sizes;
}

}  // namespace pliant::tools
