// The compiler's half of the back end for a scratchpad accelerator. ral/scratchpad/ simulates the
// chip.
//
// The schedules turn a fusion of whole tensors into loops over tiles, in the dialect of ops.td. The
// steps of lowering/steps.h then give those explicit DMA, waits and addresses, and flatten them.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_BACK_END_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_BACK_END_H_

#include "compiler/codegen/back_end.h"
#include "compiler/compile.h"

namespace pliant::codegen::scratchpad {

// The settings of the target describe the chip.
absl::StatusOr<BackEnds> CreateBackEnd(const CompileOptions& options);

// Makes the `sp` dialect known, and each of lowering/steps.h as a pass on a module.
void RegisterIr(mlir::DialectRegistry& registry);

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_BACK_END_H_
