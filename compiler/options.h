// Sets CompileOptions from what a user wrote, for the command line and for the C API. Like all the
// compiler's messages, these call an option by its flag.
#ifndef PLIANT_COMPILER_OPTIONS_H_
#define PLIANT_COMPILER_OPTIONS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "compiler/compile.h"

namespace pliant {

// A failure leaves `options` as it was.

absl::Status SetTarget(CompileOptions& options, absl::string_view target);
absl::Status SetLibrary(CompileOptions& options, absl::string_view library);
absl::Status SetPrecision(CompileOptions& options, absl::string_view precision);
absl::Status SetFusion(CompileOptions& options, absl::string_view level);
absl::Status SetSkipPadding(CompileOptions& options, absl::string_view when);
absl::Status SetAssume(CompileOptions& options, absl::string_view assume);
absl::Status AddCpuLevel(CompileOptions& options, absl::string_view level);
absl::Status AddDim(CompileOptions& options, DimRange range);

// Rewords a message for someone who sets options through an API, and has no flags to give.
absl::Status WithoutFlags(const absl::Status& status);

}  // namespace pliant

#endif  // PLIANT_COMPILER_OPTIONS_H_
