// From the kernels' MLIR to a relocatable object, through LLVM.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_OBJECT_CODE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_OBJECT_CODE_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/codegen/cpu/generator.h"
#include "compiler/codegen/cpu/target.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant::codegen::cpu {

// Lowers `module` in place.
absl::StatusOr<std::string> CompileToObject(mlir::ModuleOp module, const Target& target,
                                            const GeneratorOptions& options);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_OBJECT_CODE_H_
