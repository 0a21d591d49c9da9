// From the kernels' MLIR to a relocatable object, through LLVM.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_OBJECT_CODE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_OBJECT_CODE_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/codegen/cpu/levels.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant::codegen::cpu {

// Lowers `module` in place.
absl::StatusOr<std::string> CompileToObject(mlir::ModuleOp module, const Level& level,
                                            const Dump& dump);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_OBJECT_CODE_H_
