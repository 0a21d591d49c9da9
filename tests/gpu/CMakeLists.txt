# The code generator's tests on the GPU targets: CUDA on the stand-in driver, OpenCL on PoCL, and
# Vulkan on lavapipe.
set(standin ${PROJECT_BINARY_DIR}/tests/cuda_standin)

# pliant_gpu_test(NAME LABEL COMMAND...) is a heavy test that finds the stand-in, and lavapipe or
# PoCL as its name says.
function(pliant_gpu_test name label)
  set(driver opencl)
  if(name MATCHES "^vulkan")
    set(driver vulkan)
  endif()
  add_test(NAME ${name} CONFIGURATIONS all
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/${driver}-env ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 3600 ENVIRONMENT
    "LD_LIBRARY_PATH=${standin}:${standin}/cublas;PYTHONPATH=${PROJECT_BINARY_DIR}/python;PLIANT_COMMAND=$<TARGET_FILE:pliant>")
endfunction()

foreach(target cuda opencl vulkan)
  pliant_gpu_test(${target}_kernels gpu_rest $<TARGET_FILE:codegen_test> --${target})
  set(graphs $<TARGET_FILE:graph_property_test> --target ${target})
  pliant_gpu_test(${target}_random_graphs_sample gpu ${graphs} --graphs 8 --fusion stitch)
  pliant_gpu_test(${target}_random_graphs gpu_rest ${graphs} --seed 100 --graphs 20)
endforeach()

# On devices that tests/ral/other_devices.h makes of those drivers
set(kernels $<TARGET_FILE:codegen_test>)
pliant_gpu_test(vulkan_plain_kernels gpu_rest ${kernels} --vulkan_plain)
pliant_gpu_test(vulkan_f16_kernels gpu_rest ${kernels} --vulkan_f16)
foreach(size 1 8)
  pliant_gpu_test(opencl_${size}_kernels gpu_rest ${kernels} --opencl_${size}
                  --gtest_filter=*Reduc*/opencl:*Scan*/opencl:*Softmax*/opencl:*Attention*/opencl)
endforeach()
pliant_gpu_test(vulkan_matrices gpu ${kernels} --vulkan --gtest_filter=*TensorCores*/vulkan)
set_tests_properties(vulkan_matrices PROPERTIES FAIL_REGULAR_EXPRESSION "device_[a-z_]+ = 0")

pliant_program(interpret SOURCES interpret.cc DEPS pliant_compiler pliant_tool_parts PCH mlir)
set_target_properties(interpret PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

if(PLIANT_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(pytest ${Python_EXECUTABLE} -B -m pytest --quiet -rs -p no:cacheprovider)
  foreach(target cuda opencl vulkan)
    pliant_gpu_test(${target}_cases_sample gpu ${pytest} test_cases.py -k ${target} -m sample)
    pliant_gpu_test(${target}_cases gpu_rest ${pytest} test_cases.py -k ${target} -m "not sample")
    pliant_gpu_test(${target}_halves gpu_rest ${pytest} test_halves.py -k ${target} -m "not sample")
    pliant_gpu_test(${target}_weights gpu_rest ${pytest} test_weights.py -k ${target})
  endforeach()
  # Subgroups of 4 and of 16
  foreach(bits 128 512)
    set(cases ${pytest} test_cases.py -k "vulkan and test_results")
    pliant_gpu_test(vulkan_${bits}_cases_sample gpu ${cases} -m sample)
    pliant_gpu_test(vulkan_${bits}_cases gpu_rest ${cases} -m "not sample")
    set_tests_properties(vulkan_${bits}_cases_sample vulkan_${bits}_cases PROPERTIES
      ENVIRONMENT_MODIFICATION LP_NATIVE_VECTOR_WIDTH=set:${bits})
  endforeach()
  pliant_gpu_test(vulkan_old_driver gpu ${pytest} test_old_lavapipe.py)
  set_tests_properties(vulkan_old_driver PROPERTIES
    ENVIRONMENT_MODIFICATION LP_NATIVE_VECTOR_WIDTH=set:512)
  pliant_gpu_test(vulkan_bundle gpu ${pytest} test_bundle.py -k vulkan)
  pliant_gpu_test(vulkan_metal gpu ${pytest} test_metal.py)
  set(user_kernels ${pytest} ../python/kernels --places)
  pliant_gpu_test(cuda_user_kernels gpu ${user_kernels} cuda --seeds 0:15)
  pliant_gpu_test(opencl_user_kernels_sample gpu ${user_kernels} opencl -k examples)
  # PoCL takes minutes to compile some random kernels, for their barriers under conditions.
  pliant_gpu_test(opencl_user_kernels gpu_rest ${user_kernels} opencl -k "not examples and not random")
  pliant_gpu_test(vulkan_user_kernels gpu_rest ${user_kernels} vulkan --seeds 0:15)
  pliant_gpu_test(cuda_halves_sample gpu ${pytest} test_halves.py -k cuda -m sample)
  pliant_gpu_test(cuda_layer gpu ${pytest} test_layer.py)
  pliant_gpu_test(opencl_compatibility gpu ${pytest} ../compatibility -k opencl)
  pliant_gpu_test(gpu_bundle gpu ${pytest} test_bundle.py -k "not vulkan")
endif()
