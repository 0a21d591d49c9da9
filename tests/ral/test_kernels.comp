// The GPU kernels of test_kernels.c, as shaders of ral/vulkan/shader_abi.h. A macro chooses one.
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

layout(constant_id = 0) const uint kScratchWords = 2;
layout(local_size_x_id = 2) in;
layout(push_constant) uniform Pushed { int64_t arguments[16]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Ints { int64_t at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Fault {
  uint claimed;
  int64_t launch, site, value, limit;
};
shared int64_t scratch[kScratchWords / 2];

#define BUFFER(number) Ints(uint64_t(arguments[number])).at
// It takes the number of the kernel's buffers and scalars.
#define ITEM(count) uint(arguments[count] + int64_t(gl_WorkGroupID.x))

void main() {
  const uint thread = gl_LocalInvocationIndex;
  const uint threads = gl_WorkGroupSize.x;
#if defined(affine)
  if (thread == 0) BUFFER(1)[ITEM(4)] = BUFFER(0)[ITEM(4)] * arguments[2] + arguments[3];
#elif defined(gather)
  const int64_t index = BUFFER(1)[ITEM(4)];
  Fault fault = Fault(uint64_t(arguments[6]));
  if (index >= 0 && index < arguments[3]) {
    if (thread == 0) BUFFER(2)[ITEM(4)] = BUFFER(0)[uint(index)];
  } else if (atomicExchange(fault.claimed, 1) == 0) {
    fault.launch = arguments[5];
    fault.site = 1;
    fault.value = index;
    fault.limit = arguments[3];
  }
#elif defined(scratch_address)
  if (thread == 0) BUFFER(0)[ITEM(1)] = 0;  // An offset in the shader's array
#elif defined(reverse_rows)
  const uint width = uint(arguments[2]);
  for (uint j = thread; j < width; j += threads) scratch[j] = BUFFER(0)[ITEM(3) * width + j];
  barrier();
  for (uint j = thread; j < width; j += threads)
    BUFFER(1)[ITEM(3) * width + j] = scratch[width - 1 - j];
#elif defined(count_threads)
  const uint first = uint(arguments[1]);
  if (ITEM(2) >= first && thread == threads - 1) BUFFER(0)[ITEM(2) - first] += int64_t(threads);
#endif
}
