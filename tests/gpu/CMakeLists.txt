# The code generator's tests on the GPU targets: CUDA on the stand-in driver, and OpenCL on PoCL.
set(standin ${PROJECT_BINARY_DIR}/tests/cuda_standin)

# pliant_gpu_test(NAME LABEL COMMAND...) is a heavy test in which both drivers are found.
function(pliant_gpu_test name label)
  add_test(NAME ${name} CONFIGURATIONS all COMMAND ${PROJECT_SOURCE_DIR}/scripts/opencl-env ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 3600 ENVIRONMENT
    "LD_LIBRARY_PATH=${standin}:${standin}/cublas;PYTHONPATH=${PROJECT_BINARY_DIR}/python;PLIANT_COMMAND=$<TARGET_FILE:pliant>")
endfunction()

foreach(target cuda opencl)
  pliant_gpu_test(${target}_kernels gpu_rest $<TARGET_FILE:codegen_test> --${target})
  set(graphs $<TARGET_FILE:graph_property_test> --target ${target})
  pliant_gpu_test(${target}_random_graphs_sample gpu ${graphs} --graphs 8 --fusion stitch)
  pliant_gpu_test(${target}_random_graphs gpu_rest ${graphs} --seed 100 --graphs 20)
endforeach()

if(PLIANT_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(pytest ${Python_EXECUTABLE} -B -m pytest --quiet -rs -p no:cacheprovider)
  foreach(target cuda opencl)
    pliant_gpu_test(${target}_cases_sample gpu ${pytest} test_cases.py -k ${target} -m sample)
    pliant_gpu_test(${target}_cases gpu_rest ${pytest} test_cases.py -k ${target} -m "not sample")
    pliant_gpu_test(${target}_halves gpu_rest ${pytest} test_halves.py -k ${target} -m "not sample")
  endforeach()
  set(user_kernels ${pytest} ../python/kernels --places)
  pliant_gpu_test(cuda_user_kernels gpu ${user_kernels} cuda --seeds 0:15)
  pliant_gpu_test(opencl_user_kernels_sample gpu ${user_kernels} opencl -k examples)
  # PoCL takes minutes to compile some random kernels, for their barriers under conditions.
  pliant_gpu_test(opencl_user_kernels gpu_rest ${user_kernels} opencl -k "not examples and not random")
  pliant_gpu_test(cuda_halves_sample gpu ${pytest} test_halves.py -k cuda -m sample)
  pliant_gpu_test(cuda_layer gpu ${pytest} test_layer.py)
  pliant_gpu_test(opencl_compatibility gpu ${pytest} ../compatibility -k opencl)
  pliant_gpu_test(gpu_bundle gpu ${pytest} test_bundle.py)
endif()
