find_package(Python REQUIRED COMPONENTS Interpreter)

# pliant_python_test(NAME FILE... [CONFIGURATIONS all]) runs pytest on the package in the build folder.
function(pliant_python_test name)
  cmake_parse_arguments(ARG "" "" "CONFIGURATIONS" ${ARGN})
  add_test(NAME ${name} CONFIGURATIONS ${ARG_CONFIGURATIONS}
    COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${ARG_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python LABELS python)
endfunction()

foreach(topic arrays assumptions attention bindings calls cuda_calls cuda_graphs cuda_halves
              cuda_loading cuda_pinned cuda_sessions cuda_states cuda_submit cuda_tensors
              decoder_operators files hosts join_calls library loading operators package padding padding_premise position_bias precision
              processes quantised random replacement scratchpad sequences session session_options state_memory
              states values weight_sizes)
  pliant_python_test(python_${topic} test_${topic}.py)
endforeach()

foreach(form published constant_axes symbolic_dims)
  pliant_python_test(python_onnx_${form} test_onnx_cases.py -k ${form} CONFIGURATIONS all)
  set_tests_properties(python_onnx_${form} PROPERTIES LABELS "python;acceptance" TIMEOUT 3600)
endforeach()
pliant_python_test(python_cuda_padding test_cuda_padding.py CONFIGURATIONS all)
set_tests_properties(python_cuda_padding PROPERTIES LABELS "python;gpu")
pliant_python_test(python_state_exports test_state_exports.py CONFIGURATIONS all)
pliant_python_test(python_random_graphs test_random_graphs.py)

# These need gigabytes of memory, or download models.
pliant_python_test(python_large_proto test_large_proto.py CONFIGURATIONS all)
pliant_python_test(python_examples test_examples.py CONFIGURATIONS all)
add_subdirectory(kernels)
add_subdirectory(torch)
add_subdirectory(ray_serve)
add_subdirectory(libraries)
set_property(TEST python_examples APPEND PROPERTY LABELS download)
