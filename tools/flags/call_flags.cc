#include "tools/flags/call_flags.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

constexpr int64_t kMaxThreads = 1024;

// Of the names that `input` could begin with, the longest whose file exists, or else the longest.
absl::StatusOr<std::string> NameIn(const std::string& input, const Signature& signature) {
  const std::string* best = nullptr;
  std::pair<bool, size_t> best_rank;
  std::string names;
  for (const TensorSpec& spec : signature.inputs) {
    absl::StrAppend(&names, names.empty() ? "'" : ", '", spec.name, "'");
    if (!absl::StartsWith(input, spec.name + "=")) continue;
    std::error_code ignored;
    const std::pair rank(std::filesystem::exists(input.substr(spec.name.size() + 1), ignored),
                         spec.name.size());
    if (best == nullptr || rank > best_rank) {
      best = &spec.name;
      best_rank = rank;
    }
  }
  if (best != nullptr) return *best;
  return absl::NotFoundError(
      absl::StrCat("the model has no input named '", input.substr(0, input.find('=')), "'; ",
                   names.empty() ? "it takes none" : "its inputs are ", names));
}

}  // namespace

absl::StatusOr<CallRequest> ReadCallFlags(const Arguments& arguments) {
  CallRequest request;
  PLIANT_ASSIGN_OR_RETURN(const std::optional<int64_t> threads,
                          arguments.Integer(kThreadsFlag.name, 1, kMaxThreads));
  request.load.threads = threads.value_or(0);
  PLIANT_ASSIGN_OR_RETURN(const std::optional<int64_t> device,
                          arguments.Integer(kDeviceFlag.name, 0, INT32_MAX));
  request.load.device = device.value_or(0);
  PLIANT_ASSIGN_OR_RETURN(const std::optional<int64_t> limit,
                          arguments.Bytes(kMemoryLimitFlag.name));
  request.load.memory_limit = limit.value_or(0);
  PLIANT_ASSIGN_OR_RETURN(const std::optional<size_t> side,
                          arguments.Choice(kGuardPagesFlag.name, {"after", "before"}));
  if (side) request.load.guard_pages = *side == 0 ? GuardPages::kAfter : GuardPages::kBefore;
  PLIANT_ASSIGN_OR_RETURN(request.load.seed, arguments.Integer(kSeedFlag.name, 0, INT64_MAX));
  PLIANT_ASSIGN_OR_RETURN(request.run.force_version,
                          arguments.Integer(kForceVersionFlag.name, 0, UINT32_MAX));
  for (const std::string& input : arguments.Values(kInputFlag.name)) {
    if (!absl::StrContains(input, '=')) {
      return UsageError(absl::StrCat("--input takes NAME=FILE, not '", input, "'"));
    }
    request.inputs.push_back(input);
  }
  return request;
}

absl::StatusOr<std::vector<NamedTensor>> ReadInputs(absl::Span<const std::string> inputs,
                                                    const Signature& signature) {
  std::vector<NamedTensor> tensors;
  for (const std::string& input : inputs) {
    PLIANT_ASSIGN_OR_RETURN(std::string name, NameIn(input, signature));
    if (std::ranges::find(tensors, name, &NamedTensor::name) != tensors.end()) {
      return absl::InvalidArgumentError(absl::StrCat("input '", name, "' is given more than once"));
    }
    absl::StatusOr<NamedTensor> file = ReadTensorFile(input.substr(name.size() + 1));
    if (!file.ok()) {
      return absl::Status(file.status().code(),
                          absl::StrCat("input '", name, "': ", file.status().message()));
    }
    tensors.push_back({std::move(name), std::move(file->tensor)});
  }
  return tensors;
}

std::vector<NamedInput> ViewsOf(absl::Span<const NamedTensor> tensors) {
  std::vector<NamedInput> views;
  views.reserve(tensors.size());
  for (const NamedTensor& named : tensors) views.push_back({named.name, named.tensor.view()});
  return views;
}

}  // namespace pliant::tools
