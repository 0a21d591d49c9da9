// The instructions of a shader that LLVM has no counterpart for. They reach the writer of SPIR-V as
// inline assembly with these names. Matrices are those of ral/vulkan/shader_abi.h.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_OPS_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_OPS_H_

#include "compiler/codegen/elements/builder.h"

namespace pliant::codegen::gpu {

// Each number is an i32. A stride counts words of shared memory.
namespace shader_op {
inline constexpr const char* kMatrixRows = "rows";
inline constexpr const char* kMatrixColumns = "columns";
inline constexpr const char* kMatrixDepth = "depth";
inline constexpr const char* kSplat = "splat";               // (element)
inline constexpr const char* kLoad = "load";                 // (place, is column-major, stride)
inline constexpr const char* kStore = "store";               // (place, matrix, likewise, stride)
inline constexpr const char* kMultiplyAdd = "multiply_add";  // (left, right, sums)
inline constexpr const char* kDot = "dot";                   // (four i8, four u8)
}  // namespace shader_op

// With SPIR-V's numbers.
enum class MatrixUse { kLeft, kRight, kSums };

// An opaque type, whose parameters are its element and its use.
mlir::Type MatrixType(Builder& b, MatrixUse use);

mlir::Value EmitShaderOp(Builder& b, const char* name, mlir::ValueRange operands,
                         mlir::Type result = {});

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SHADER_OPS_H_
