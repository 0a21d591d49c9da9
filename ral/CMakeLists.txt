pliant_library(pliant_ral
  SOURCES cpu/affinity.cc cpu/cgroups.cc cpu/cpu_device.cc cpu/fork_safety.cc cpu/host.cc
          cpu/library.cc cpu/linker.cc cpu/memory.cc cpu/sort.cc cpu/thread_pool.cc cpu/workers.cc
          cuda/blas.cc cuda/context.cc cuda/cuda_device.cc cuda/matmul.cc cuda/ptx_loader.cc
          cuda/queue.cc cuda/segments.cc driver.cc
          gpu/device_choice.cc gpu/device_errors.cc gpu/driver_library.cc gpu/gpu_stream.cc
          opencl/driver.cc opencl/llvm_isolation.cc opencl/opencl_device.cc
          scratchpad/arithmetic.cc scratchpad/chip.cc scratchpad/clocks.cc scratchpad/core.cc
          scratchpad/instructions.cc scratchpad/ordering.cc scratchpad/program.cc
          scratchpad/scratchpad_device.cc scratchpad/units.cc
          vulkan/context.cc vulkan/description.cc vulkan/driver.cc vulkan/hazards.cc
          vulkan/memory.cc vulkan/shader_abi.cc vulkan/shaders.cc vulkan/slabs.cc vulkan/stream.cc
          vulkan/vulkan_device.cc xnnpack/api.cc xnnpack/layers.cc
  DEPS absl::cleanup absl::span absl::statusor absl::strings pliant_llvm Threads::Threads
       ${CMAKE_DL_LIBS}
  PCH base)
target_include_directories(pliant_ral SYSTEM PUBLIC ${PLIANT_SOURCES_DIR}/khronos)
# On the path of every call. A precompiled header serves only the level that it was built at.
set_source_files_properties(cpu/cpu_device.cc cpu/library.cc cpu/sort.cc cpu/thread_pool.cc
  cuda/segments.cc scratchpad/arithmetic.cc scratchpad/core.cc scratchpad/ordering.cc
  scratchpad/units.cc xnnpack/layers.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
