// The functions of the C library that GPU kernels carry with them, since PTX has none.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_MATH_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_MATH_H_

#include "compiler/codegen/builder.h"

namespace pliant::codegen::gpu {

// Defines private functions under their C names, such as "sinf". A kernel that calls any other runs
// on the host.
void DefineDeviceMath(Builder& b);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_MATH_H_
