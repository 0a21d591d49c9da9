// Lets one kernel in C follow ral/kernel_abi.h on a CPU, and ral/gpu_kernel_abi.h in PTX and
// SPIR-V.
//
// KERNEL(name, buffers, scalars) { ... } defines what one thread does for one item. The body sees
// the int64 arrays b0, b1, ..., the scalars s0, s1, ..., and `item`, `scratch` and `fault`.
#ifndef PLIANT_TESTS_RAL_KERNEL_MACROS_H_
#define PLIANT_TESTS_RAL_KERNEL_MACROS_H_

#ifdef __SPIRV__
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable  // For the typedef PliantKernel
#endif

#include "ral/gpu_kernel_abi.h"

#define LIST_0(X)
#define LIST_1(X) X(0)
#define LIST_2(X) X(0) X(1)
#define LIST_3(X) X(0) X(1) X(2)
#define BUFFER_PARAMETER(i) GLOBAL int64_t *b##i,
#define SCALAR_PARAMETER(i) int64_t s##i,
#define PARAMETERS(buffers, scalars) \
  LIST_##buffers(BUFFER_PARAMETER) LIST_##scalars(SCALAR_PARAMETER)
#define BODY(name, buffers, scalars)                             \
  static inline __attribute__((always_inline)) void name##_body( \
      PARAMETERS(buffers, scalars) int64_t item, SHARED int64_t* scratch, PliantFault* fault)

#if defined(__NVPTX__)
#define GLOBAL __attribute__((address_space(1)))
#define SHARED __attribute__((address_space(3)))
#define ENTRY __attribute__((nvptx_kernel))
#define SCRATCH_PARAMETER
#define BLOCK __nvvm_read_ptx_sreg_ctaid_x()
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define THREADS __nvvm_read_ptx_sreg_ntid_x()
#define BARRIER() __syncthreads()
#define CLAIM(flag) __atomic_exchange_n(flag, 1, __ATOMIC_RELAXED)
extern SHARED int64_t block_scratch[] __attribute__((aligned(PLIANT_GPU_BUFFER_ALIGNMENT)));
#elif defined(__SPIRV__)
#define GLOBAL __global
#define SHARED __local
#define ENTRY __kernel __attribute__((intel_reqd_sub_group_size(PLIANT_GPU_WARP_THREADS)))
#define SCRATCH_PARAMETER , __local int64_t* block_scratch
#define BLOCK get_group_id(0)
#define THREAD get_local_id(0)
#define THREADS get_local_size(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define CLAIM(flag) atomic_xchg(flag, 1)
#endif

#ifdef ENTRY

#define BUFFER_ARGUMENT(i) b##i,
#define SCALAR_ARGUMENT(i) s##i,
#define KERNEL(name, buffers, scalars)                                                      \
  BODY(name, buffers, scalars);                                                             \
  ENTRY void name(PARAMETERS(buffers, scalars) int64_t first_item, int64_t launch,          \
                  GLOBAL PliantGpuFault* fault SCRATCH_PARAMETER) {                         \
    PliantFault own;                                                                        \
    own.site = 0;                                                                           \
    name##_body(                                                                            \
        LIST_##buffers(BUFFER_ARGUMENT) LIST_##scalars(SCALAR_ARGUMENT) first_item + BLOCK, \
        block_scratch, &own);                                                               \
    if (own.site != 0 && CLAIM(&fault->claimed) == 0) {                                     \
      fault->launch = launch;                                                               \
      fault->details.site = own.site;                                                       \
      fault->details.value = own.value;                                                     \
      fault->details.limit = own.limit;                                                     \
    }                                                                                       \
  }                                                                                         \
  BODY(name, buffers, scalars)

#else

#define ON_CPU 1
#define GLOBAL
#define SHARED
#define THREAD 0
#define THREADS 1
#define BARRIER() __asm__ volatile("" ::: "memory")

// A kernel for the CPU alone, as a PliantKernel.
#define CPU_KERNEL(name)                                                                 \
  int32_t name(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end, \
               void* scratch, PliantFault* fault)

#define BUFFER_ARGUMENT(i) buffers[i],
#define SCALAR_ARGUMENT(i) scalars[i],
#define KERNEL(name, buffer_count, scalar_count)                                                  \
  BODY(name, buffer_count, scalar_count);                                                         \
  CPU_KERNEL(name) {                                                                              \
    for (int64_t item = begin; item < end && fault->site == 0; ++item) {                          \
      name##_body(LIST_##buffer_count(BUFFER_ARGUMENT) LIST_##scalar_count(SCALAR_ARGUMENT) item, \
                  scratch, fault);                                                                \
    }                                                                                             \
    return fault->site != 0;                                                                      \
  }                                                                                               \
  BODY(name, buffer_count, scalar_count)

#endif

#endif  // PLIANT_TESTS_RAL_KERNEL_MACROS_H_
