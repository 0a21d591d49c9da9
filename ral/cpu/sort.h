// The CPU's library call ArgSort.
#ifndef PLIANT_RAL_CPU_SORT_H_
#define PLIANT_RAL_CPU_SORT_H_

#include <cstdint>

#include "ral/kernel_abi.h"

namespace pliant::ral::cpu {

// The kernel for lines of `length` keys of this type. Null if the type is unknown.
PliantKernel FindSort(int64_t onnx_type, int64_t length);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_SORT_H_
