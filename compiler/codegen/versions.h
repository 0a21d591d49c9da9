// Decides which of a kernel's variants become versions, and under which guards.
//
// A variant that the facts rule out is dropped. The first that serves every shape and device is the
// last, and no later schedule is asked. For a loop that adds two vectors, a CPU's one variant
// gives:
//
//     loop, no broadcast, whole vectors    if n == m and n % 16 == 0
//     loop, no broadcast                   if n == m
//     loop
#ifndef PLIANT_COMPILER_CODEGEN_VERSIONS_H_
#define PLIANT_COMPILER_CODEGEN_VERSIONS_H_

#include <vector>

#include "compiler/codegen/back_end.h"

namespace pliant::codegen {

// A variant whose build fails is left out, so a later and slower one takes its shapes. The result
// is an error only if no variant that serves every shape is left.
absl::StatusOr<std::vector<Version>> BuildVersions(const Kernel& kernel,
                                                   llvm::ArrayRef<Schedule> schedules,
                                                   bool specialize, KernelModule& module);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_VERSIONS_H_
