# Stand-ins for NVIDIA's driver and cuBLASLt. control.h says how tests use them.

include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
                      PLIANT_HOST_IS_X86_64_V3)

# Their speed decides how long the CUDA tests take, so they are optimized and never instrumented.
function(pliant_standin target name version folder)
  add_library(${target} SHARED ${ARGN})
  target_compile_options(${target} PRIVATE
    -O2 -fno-math-errno -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -Wno-pass-failed
    $<$<BOOL:${PLIANT_HOST_IS_X86_64_V3}>:-march=x86-64-v3>)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE
    -fno-sanitize=all LINKER:--version-script=${exports},--no-undefined,-Bsymbolic,-z,nodelete)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${version} LIBRARY_OUTPUT_DIRECTORY ${folder}
    LINK_DEPENDS ${exports} LINK_DEPENDS_NO_SHARED ON)
endfunction()

pliant_standin(cuda_standin cuda 1 ${CMAKE_CURRENT_BINARY_DIR}
  access.cc arithmetic.cc block.cc context.cc control.cc conversion.cc decoder.cc driver_capture.cc
  driver_devices.cc driver_events.cc driver_graphs.cc driver_kernels.cc driver_memory.cc parser.cc
  races.cc tensor_cores.cc)

pliant_standin(cublas_standin cublasLt 12 ${CMAKE_CURRENT_BINARY_DIR}/cublas cublas.cc product.cc)
target_link_libraries(cublas_standin PUBLIC cuda_standin)

pliant_test(cuda_standin_test SOURCES driver_test.cc standin_test.cc tensor_cores_test.cc
  DEPS cuda_standin PCH base_test)
