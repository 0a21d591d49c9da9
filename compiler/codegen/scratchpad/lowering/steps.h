// The steps from what the schedules emit to flat instructions, in their order. Each takes a kernel
// that the verifier accepts, and leaves one. A failure says why the chip cannot run the kernel.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_STEPS_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_STEPS_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/codegen/scratchpad/ops.h"
#include "ral/scratchpad/chip.h"

namespace pliant::codegen::scratchpad {

using Function = mlir::LLVM::LLVMFuncOp;

// `sp-vectorize`: turns each sp.each into work on whole tiles. A load or a store of device memory
// becomes a DMA: a strided one if its address is linear in the row and the column, and otherwise
// one with offsets. Branches become masks, and calls are inlined. The last argument is the fault.
absl::Status Vectorize(Function kernel);

// `sp-double-buffer`: gives two slots to each buffer that a loop passes from one queue to another,
// so that a turn's DMA overlaps the work of the turn before.
void DoubleBuffer(Function kernel);

// `sp-insert-waits`: makes each use of a buffer wait for the other queues that use it, unless both
// only read, and adds their signals.
void InsertWaits(Function kernel);

// `sp-assign-addresses`: buffers of the vector unit alone share memory if they are never in use at
// once.
absl::Status AssignAddresses(Function kernel, const ral::scratchpad::Chip& chip);

// `sp-flatten`: the text of ral/scratchpad/program.h, which its assembler has accepted.
absl::StatusOr<std::string> Flatten(Function kernel);

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_STEPS_H_
