// Gives a CPU's matmuls by weights, and its convolutions, a version that calls XNNPACK.
#ifndef PLIANT_COMPILER_CODEGEN_XNNPACK_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_XNNPACK_SCHEDULE_H_

#include "compiler/codegen/back_end.h"

namespace pliant::codegen::xnnpack {

// Fails unless the target is a CPU.
absl::StatusOr<Schedule> ScheduleFor(const Target& target);

}  // namespace pliant::codegen::xnnpack

#endif  // PLIANT_COMPILER_CODEGEN_XNNPACK_SCHEDULE_H_
