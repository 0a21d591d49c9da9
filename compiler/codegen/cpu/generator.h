// The CPU code generator.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_
#define PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_

#include <functional>
#include <memory>
#include <string>

#include "compiler/codegen/cpu/target.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::cpu {

struct GeneratorOptions {
  // Without this, each kernel has only its general version.
  bool versions = true;
  // If set, is shown the kernels' MLIR and LLVM IR, under a file name for each.
  std::function<void(const std::string& name, const std::string& text)> dump;
};

// `target` must outlive the generator.
std::unique_ptr<Generator> CreateGenerator(mlir::MLIRContext& context, const Target& target,
                                           const GeneratorOptions& options);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_
