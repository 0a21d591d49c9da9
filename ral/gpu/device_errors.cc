#include "ral/gpu/device_errors.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pliant::ral::gpu {

absl::Status CheckArchitecture(const Code& code, absl::string_view architecture) {
  if (code.architecture == architecture) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the code is for the ", code.architecture,
                                                    " architecture, but this device runs ",
                                                    architecture));
}

absl::Status CheckFeatures(const Code& code, absl::string_view device,
                           absl::Span<const std::string> offered) {
  std::vector<absl::string_view> missing;
  for (const std::string& name : code.features) {
    if (std::ranges::count(offered, name) == 0) missing.emplace_back(name);
  }
  if (missing.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the code needs features that ", device,
                                                    " lacks: ", absl::StrJoin(missing, ", ")));
}

absl::Status CheckDeviceNumber(absl::string_view kind, int number, int count) {
  if (number >= 0 && number < count) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no ", kind, " device ", number, ": this machine has ", count, ", numbered from 0"));
}

absl::Status CannotAllocate(size_t bytes, absl::string_view device, const absl::Status& cause) {
  return {cause.code(), absl::StrCat("cannot allocate ", bytes, " bytes of device memory on ",
                                     device, ": ", cause.message())};
}

absl::Status CannotLoad(absl::string_view device, const absl::Status& cause,
                        absl::string_view log) {
  log = absl::StripAsciiWhitespace(log);
  return {cause.code(), absl::StrCat("cannot load the code on ", device, ": ", cause.message(),
                                     log.empty() ? "" : "\n", log)};
}

absl::Status CannotFind(absl::string_view kernel, const absl::Status& cause) {
  return {cause.code(), absl::StrCat("cannot load the kernel '", kernel, "': ", cause.message())};
}

absl::Status CallFailed(const char* call, int error, bool exhausted,
                        absl::Span<const ErrorName> names) {
  const auto* known = std::ranges::find(names, error, &ErrorName::first);
  return {exhausted ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(call, " failed with ", known == names.end() ? "an error" : known->second,
                       " (", error, ")")};
}

absl::Status Loss::After(const absl::Status& outcome, absl::string_view device) {
  const std::scoped_lock lock(mutex_);
  if (first_.ok() && !outcome.ok()) {
    first_ = absl::InternalError(
        absl::StrCat(outcome.message(), "; ", device, " is lost, so load the model again"));
  }
  return first_;
}

}  // namespace pliant::ral::gpu
