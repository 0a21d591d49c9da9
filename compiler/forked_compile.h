// Compiling in a child process, so that the host outlives an allocation that fails. LLVM cannot
// recover from one, and how much memory it will take is not known beforehand.
#ifndef PLIANT_COMPILER_FORKED_COMPILE_H_
#define PLIANT_COMPILER_FORKED_COMPILE_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "proto/file.h"

namespace pliant {

// Whether a limit would make an allocation fail before the machine's memory is used up.
bool AllocationsMayFail();

using CompileFunction = absl::FunctionRef<absl::StatusOr<proto::Artifact>(const CompileOptions&)>;

// Gives what `compile(options)` does, or a ResourceExhaustedError if that runs out of memory.
// `options.progress` and `options.explain` are served on this thread. The result comes back through
// a pipe, so no weight reaches the disk. `after_fork` may free what only the child still needs.
absl::StatusOr<proto::Artifact> CompileInChild(CompileFunction compile,
                                               const CompileOptions& options,
                                               absl::FunctionRef<void()> after_fork);

}  // namespace pliant

#endif  // PLIANT_COMPILER_FORKED_COMPILE_H_
