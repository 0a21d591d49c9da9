// The contract between generated GPU code and the runtime, for PTX and SPIR-V alike.
//
// Compiled models outlive the runtime that they were built for, so this only ever grows.
//
// A launch runs one block of threads for each work item, in one dimension. Blocks are independent,
// so a back end may divide them among several grids. A kernel's parameters are, in order:
//
//   a pointer to global memory for each buffer, aligned to PLIANT_GPU_BUFFER_ALIGNMENT
//   an int64 for each scalar
//   int64 first_item       The item of this grid's block 0
//   int64 launch           A number that the kernel copies into `fault`
//   PliantGpuFault* fault  In global memory
//   in SPIR-V only: a pointer to the block's scratch, in workgroup memory
//
// In PTX the scratch is the launch's dynamic shared memory. Kernels have no other shared memory. A
// buffer that is written overlaps no other that the kernel uses. A kernel that meets bad data stays
// within its buffers. ral/vulkan/shader_abi.h says how a shader differs.
//
// Shuffles stay within a warp of PLIANT_GPU_WARP_THREADS consecutive threads. Where sub-groups are
// narrower, SPIR-V's specialisation constant PLIANT_GPU_SHUFFLED_THREADS_ID gives their size.
#ifndef PLIANT_RAL_GPU_KERNEL_ABI_H_
#define PLIANT_RAL_GPU_KERNEL_ABI_H_

#include "ral/kernel_abi.h"

#define PLIANT_GPU_KERNEL_ABI_VERSION 1

#define PLIANT_GPU_WARP_THREADS 32
#define PLIANT_GPU_SHUFFLED_THREADS_ID 1
#define PLIANT_GPU_BUFFER_ALIGNMENT 16

// What every device offers, and so what a kernel may use without a guard.
#define PLIANT_GPU_BLOCK_THREADS 256
#define PLIANT_GPU_SCRATCH_BYTES 32768
#define PLIANT_GPU_BUFFERS_AND_SCALARS 124  // With the other four, OpenCL's 1024 bytes

// The site of a fault that is the driver's: it ended a thread's loops before they were done.
#define PLIANT_GPU_LOOPS_CUT_SHORT (-1)

// Starts zeroed. A thread that has met bad data exchanges `claimed` with 1, and fills in the rest
// if it got 0. So it tells of the first launch that faulted, and of any one bad value there.
typedef struct PliantGpuFault {
  int32_t claimed;
  int32_t unused;
  int64_t launch;
  PliantFault details;
} PliantGpuFault;

// A kernel that updates a tensor in place keeps what it overwrites, so that a call that fails can
// be undone. Its workspace starts with an int64 that counts these records, and they follow.
typedef struct PliantGpuOverwrite {
  int64_t in_tensor;     // Both are offsets in bytes.
  int64_t in_workspace;  // Where the old bytes are now
  int64_t bytes;
} PliantGpuOverwrite;

#endif  // PLIANT_RAL_GPU_KERNEL_ABI_H_
