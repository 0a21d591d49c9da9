// Runs the code of any x86-64 level on a CPU that has only AVX2. LLVM splits each wide vector in
// two, and each instruction that AVX2 lacks becomes a call of a function that does what Intel's
// manual says of it.
#ifndef PLIANT_TESTS_COMPILER_CODEGEN_STAND_INS_H_
#define PLIANT_TESTS_COMPILER_CODEGEN_STAND_INS_H_

#include "compiler/codegen/cpu/levels.h"
#include "compiler/pipeline.h"

namespace pliant {

// Whether `level` runs here with stand-ins, and only so.
bool NeedsStandIns(const codegen::cpu::Level& level);

// CompileModel, with stand-ins if the options name one level that needs them. Such code runs only
// in this process. A version that a bug kept from being built is an error here.
absl::StatusOr<proto::Artifact> CompileWithStandIns(ir::ModelOp model, CompileOptions options);

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_CODEGEN_STAND_INS_H_
