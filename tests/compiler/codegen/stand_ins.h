// Runs the code of any x86-64 level on a CPU that has only AVX2. LLVM splits each wide vector in
// two, and each instruction that AVX2 lacks becomes a call of a function that does what Intel's
// manual says of it.
#ifndef PLIANT_TESTS_COMPILER_CODEGEN_STAND_INS_H_
#define PLIANT_TESTS_COMPILER_CODEGEN_STAND_INS_H_

#include "compiler/codegen/cpu/target.h"

namespace pliant {

// `level` with such stand-ins. Its code runs only in this process.
codegen::cpu::Target OnAvx2(const codegen::cpu::Target& level);

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_CODEGEN_STAND_INS_H_
