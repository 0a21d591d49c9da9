// The CPU back end.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_BACK_END_H_
#define PLIANT_COMPILER_CODEGEN_CPU_BACK_END_H_

#include "compiler/codegen/back_end.h"
#include "compiler/codegen/cpu/levels.h"
#include "compiler/compile.h"

namespace pliant::codegen::cpu {

// One for each distinct level of `options.cpu_levels`, the most capable first.
absl::StatusOr<BackEnds> CreateBackEnds(const CompileOptions& options);

// One for each of `levels`, which must outlive them.
BackEnds CreateBackEndsFor(llvm::ArrayRef<const Level*> levels, pliant::Precision precision);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_BACK_END_H_
