// The schedule of a user's kernel on a CPU. An item is one program, whose blocks are in scratch.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_PROGRAMS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_PROGRAMS_H_

#include "compiler/codegen/back_end.h"

namespace pliant::codegen::cpu {

Offer Programs(const Kernel& kernel);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_PROGRAMS_H_
