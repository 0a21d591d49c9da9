// The CPU code generator.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_
#define PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::cpu {

struct GeneratorOptions {
  // "x86-64-v4", "x86-64-v3" or "armv8-a". Empty means the best that this machine runs.
  std::string level;
  // Without this, each kernel has only its general version.
  bool versions = true;
  // If set, is shown the kernels' MLIR and LLVM IR, under a file name for each.
  std::function<void(const std::string& name, const std::string& text)> dump;
};

absl::StatusOr<std::unique_ptr<Generator>> CreateGenerator(mlir::MLIRContext& context,
                                                           const GeneratorOptions& options);

// Where `level` comes in a file that has several: a lower rank is more capable.
absl::StatusOr<int> RankOfLevel(const std::string& level);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_GENERATOR_H_
