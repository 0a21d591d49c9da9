// Links generated object code into this process.
#ifndef PLIANT_RAL_CPU_LINKER_H_
#define PLIANT_RAL_CPU_LINKER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "ral/device.h"

namespace pliant::ral::cpu {

// `object` is a relocatable, position-independent ELF object for this machine. It may use only the
// outside symbols of kernel_abi.h, and none of it is run. Each handle is a PliantKernel.
absl::StatusOr<std::unique_ptr<Module>> Link(absl::string_view object,
                                             absl::Span<const std::string> functions);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_LINKER_H_
