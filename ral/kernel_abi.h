// The contract between generated CPU code and the runtime. Plain C, with no dependencies.
//
// Compiled models outlive the runtime that they were built for, so this only ever grows.
#ifndef PLIANT_RAL_KERNEL_ABI_H_
#define PLIANT_RAL_KERNEL_ABI_H_

#include <stdint.h>

#define PLIANT_KERNEL_ABI_VERSION 1

// Scratch, workspaces, the arena's buffers and weights start on a multiple of this. Inputs and
// outputs need only be aligned to their element size.
#define PLIANT_BUFFER_ALIGNMENT 64

// Bad data that a kernel met, such as an index outside its table.
typedef struct PliantFault {
  int64_t site;   // 0, or the number of the check that failed first
  int64_t value;  // The offending value
  int64_t limit;  // The size that it was checked against
} PliantFault;

// Computes the work items in [begin, end). Items are independent, and how they are divided among
// calls never changes a result.
//
// A buffer that is written overlaps no other. `scratch` belongs to this call alone and starts with
// arbitrary contents. `fault` starts zeroed. A kernel that meets bad data stays within its buffers,
// fills in `fault` and returns non-zero; its outputs are then meaningless.
typedef int32_t (*PliantKernel)(void* const* buffers, const int64_t* scalars, int64_t begin,
                                int64_t end, void* scratch, PliantFault* fault);

// The only outside symbols that a kernel may use. Each math function comes as NAME and NAMEf.
#define PLIANT_KERNEL_MEMORY_IMPORTS(X) X(memcpy) X(memmove) X(memset)
// clang-format off
#define PLIANT_KERNEL_UNARY_MATH_IMPORTS(X) \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cos) X(cosh) X(erf) X(exp) X(expm1) \
  X(log) X(log1p) X(sin) X(sinh) X(tan) X(tanh)
// clang-format on
#define PLIANT_KERNEL_BINARY_MATH_IMPORTS(X) X(fmod) X(pow)

#endif  // PLIANT_RAL_KERNEL_ABI_H_
