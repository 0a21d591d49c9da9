// The schedule of a `matmul` fusion. An item is a slice of a block of rows times a band of one
// section's columns.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_SCHEDULE_H_

#include "compiler/codegen/cpu/version_builder.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::cpu {

// `prefetches` is how many cache lines of weights an iteration of the innermost loop fetches ahead.
// The fewer rows share a band, the more it takes to have the next one in time.
void AddMatmul(VersionBuilder& version, llvm::ArrayRef<fusion::Section> sections, int prefetches);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_SCHEDULE_H_
