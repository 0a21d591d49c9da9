// The GPU code generator. One set of schedules serves every GPU target.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_GENERATOR_H_
#define PLIANT_COMPILER_CODEGEN_GPU_GENERATOR_H_

#include <memory>

#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::gpu {

// No weight that it is given may be packed.
std::unique_ptr<Generator> CreateGenerator(mlir::MLIRContext& context, Target target,
                                           const GeneratorOptions& options);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_GENERATOR_H_
