// The schedule that leaves a sort, a scatter or the like to the target's library.
#ifndef PLIANT_COMPILER_CODEGEN_LIBRARY_CALLS_H_
#define PLIANT_COMPILER_CODEGEN_LIBRARY_CALLS_H_

#include "compiler/codegen/back_end.h"

namespace pliant::codegen {

// Offers one call, if the kernel is a library op and the target's library has it.
Offer LibraryCalls(const Kernel& kernel);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_LIBRARY_CALLS_H_
