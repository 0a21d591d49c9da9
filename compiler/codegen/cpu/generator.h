// The CPU code generator.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_
#define PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_

#include <functional>
#include <memory>
#include <string>

#include "compiler/codegen/cpu/target.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::cpu {

// `target` must outlive the generator.
std::unique_ptr<Generator> CreateGenerator(mlir::MLIRContext& context, const Target& target,
                                           const GeneratorOptions& options);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_
