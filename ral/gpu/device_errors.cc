#include "ral/gpu/device_errors.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace pliant::ral::gpu {

absl::Status CheckArchitecture(const Code& code, absl::string_view architecture) {
  if (code.architecture == architecture) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the code is for the ", code.architecture,
                                                    " architecture, but this device runs ",
                                                    architecture));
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

}  // namespace pliant::ral::gpu
