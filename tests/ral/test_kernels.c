// Kernels for the tests of the RAL and the runtime, built for each back end. They are loaded at run
// time, as a model's are.
#include "tests/ral/kernel_macros.h"

// b1[i] = b0[i] * s0 + s1
KERNEL(affine, 2, 2) {
  if (THREAD == 0) b1[item] = b0[item] * s0 + s1;
}

// b2[i] = b0[b1[i]], where b0 has s0 entries.
KERNEL(gather, 3, 1) {
  const int64_t index = b1[item];
  if (index < 0 || index >= s0) {
    fault->site = 1;
    fault->value = index;
    fault->limit = s0;
  } else if (THREAD == 0) {
    b2[item] = b0[index];
  }
}

// b0[i] is the address of the scratch that item i had.
KERNEL(scratch_address, 1, 0) {
  if (THREAD == 0) b0[item] = (int64_t)scratch;
}

// Item i reverses row i of b0 into b1, by way of scratch. A row has s0 entries.
KERNEL(reverse_rows, 2, 1) {
  for (int64_t j = THREAD; j < s0; j += THREADS) scratch[j] = b0[item * s0 + j];
  BARRIER();
  for (int64_t j = THREAD; j < s0; j += THREADS) b1[item * s0 + j] = scratch[s0 - 1 - j];
}

// Each item i from s0 on adds the number of its threads to b0[i - s0].
KERNEL(count_threads, 1, 1) {
  if (item >= s0 && THREAD == THREADS - 1) b0[item - s0] += THREADS;
}

#ifdef ON_CPU
#include <math.h>
#include <string.h>

// int64: copies buffers[scalars[0]] to buffers[scalars[1]], shifted by scalars[2] and by way of
// scalars[3] bytes of scratch, at least 8. An item comes out as -1 if another thread used them too.
CPU_KERNEL(relay) {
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

// float: out[i] = sin(in[i]) + in[i] ^ 2.5, with each kind of import and a constant from memory.
CPU_KERNEL(imports) {
  float* out = buffers[1];
  memcpy(out + begin, (const float*)buffers[0] + begin, (end - begin) * sizeof(float));
  for (int64_t i = begin; i < end; ++i) out[i] = sinf(out[i]) + (float)pow(out[i], 2.5);
  return 0;
}
#endif
