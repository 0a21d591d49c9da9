// Kernels for the tests of the RAL and the runtime. They are linked at run time, as a model's are.
#include <math.h>
#include <string.h>

#include "ral/kernel_abi.h"

#define KERNEL(name)                                                                     \
  int32_t name(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end, \
               void* scratch, PliantFault* fault)

// int64: out[i] = in[i] * scalars[0] + scalars[1]
KERNEL(affine) {
  const int64_t* in = buffers[0];
  int64_t* out = buffers[1];
  for (int64_t i = begin; i < end; ++i) out[i] = in[i] * scalars[0] + scalars[1];
  return 0;
}

// int64: out[i] = table[indices[i]], where the table has scalars[0] entries.
KERNEL(gather) {
  const int64_t* table = buffers[0];
  const int64_t* indices = buffers[1];
  int64_t* out = buffers[2];
  for (int64_t i = begin; i < end; ++i) {
    if (indices[i] < 0 || indices[i] >= scalars[0]) {
      *fault = (PliantFault){1, indices[i], scalars[0]};
      return 1;
    }
    out[i] = table[indices[i]];
  }
  return 0;
}

// int64: copies buffers[scalars[0]] to buffers[scalars[1]], shifted by scalars[2] and by way of
// scalars[3] bytes of scratch, at least 8. An item comes out as -1 if another thread used them too.
KERNEL(relay) {
  const int64_t* in = buffers[scalars[0]];
  int64_t* out = buffers[scalars[1]];
  volatile int64_t* slots = scratch;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t value = in[i + scalars[2]];
    out[i] = value;
    for (int64_t j = 0; j < scalars[3] / 8; ++j) slots[j] = value;
    for (int64_t j = 0; j < scalars[3] / 8; ++j) {
      if (slots[j] != value) out[i] = -1;
    }
  }
  return 0;
}

// int64: out[i] is the address of the scratch that item i had.
KERNEL(scratch_address) {
  int64_t* out = buffers[0];
  for (int64_t i = begin; i < end; ++i) out[i] = (int64_t)scratch;
  return 0;
}

// float: out[i] = sin(in[i]) + in[i] ^ 2.5, with each kind of import and a constant from memory.
KERNEL(imports) {
  float* out = buffers[1];
  memcpy(out + begin, (const float*)buffers[0] + begin, (end - begin) * sizeof(float));
  for (int64_t i = begin; i < end; ++i) out[i] = sinf(out[i]) + (float)pow(out[i], 2.5);
  return 0;
}
