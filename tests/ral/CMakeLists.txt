# Kernels are built without the project's flags, which could add imports such as a sanitizer's.
function(pliant_test_object output source)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_C_COMPILER} -O1 -I${PROJECT_SOURCE_DIR} ${ARGN}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
    DEPENDS ${source} kernel_macros.h ${PROJECT_SOURCE_DIR}/ral/kernel_abi.h
            ${PROJECT_SOURCE_DIR}/ral/gpu_kernel_abi.h)
endfunction()
foreach(stem test_kernels forbidden_import)
  pliant_test_object(${stem}.o ${stem}.c -c -fPIC -fno-stack-protector)
endforeach()
add_custom_target(pliant_test_objects DEPENDS test_kernels.o forbidden_import.o)

# The path keeps clang from warning about the version of a toolkit that it finds.
pliant_test_object(test_kernels.ptx test_kernels.c
  -S -ffreestanding --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx70
  --cuda-path=${CMAKE_CURRENT_BINARY_DIR}/no-toolkit)
pliant_test_object(test_kernels.spv test_kernels.c
  -c -ffreestanding --target=spirv64 -x cl -cl-std=CL2.0 -fintegrated-objemitter)
find_program(PLIANT_GLSLANG glslangValidator REQUIRED)
foreach(name affine gather scratch_address reverse_rows count_threads)
  add_custom_command(
    OUTPUT ${name}.spv
    COMMAND ${PLIANT_GLSLANG} --quiet --target-env vulkan1.2 -D${name} -e ${name}
            --source-entrypoint main ${CMAKE_CURRENT_SOURCE_DIR}/test_kernels.comp -o ${name}.spv
    DEPENDS test_kernels.comp)
  list(APPEND shaders ${name}.spv)
endforeach()
add_custom_command(OUTPUT test_kernels.shaders COMMAND cat ${shaders} > test_kernels.shaders
                   DEPENDS ${shaders})
add_custom_target(pliant_gpu_test_objects
  DEPENDS test_kernels.ptx test_kernels.spv test_kernels.shaders)

configure_file(test_kernels.sp test_kernels.sp COPYONLY)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tests/ral/object_folder.h
     CONTENT "#define PLIANT_TEST_OBJECTS \"${CMAKE_CURRENT_BINARY_DIR}\"\n")
# Empty files, which stop the search for a library before it finds one that the machine has.
foreach(library libcuda.so.1 libcublasLt.so.11 libcublasLt.so.12 libOpenCL.so.1 libvulkan.so.1)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/no-drivers/${library} CONTENT "")
endforeach()

pliant_test(ral_test
  SOURCES conformance_test.cc cpu_conformance_test.cc cpu_test.cc drivers_test.cc
          scratchpad_test.cc thread_pool_test.cc vendor_api_test.cc vulkan_test.cc
  DEPS pliant_ral
  PCH base_test)
add_dependencies(ral_test pliant_test_objects pliant_gpu_test_objects cublas_standin)

find_path(PLIANT_CUDA_HEADERS cublasLt.h
  HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(PLIANT_CUDA_HEADERS)
  set_source_files_properties(vendor_api_test.cc PROPERTIES
    COMPILE_OPTIONS -idirafter${PLIANT_CUDA_HEADERS})
endif()

# Run by hand, ral_test uses the machine's drivers, and skips a back end that has no device.
add_test(NAME ral_test.cuda COMMAND ral_test --gtest_filter=Cuda/*)
add_test(NAME ral_test.opencl CONFIGURATIONS all
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/opencl-env $<TARGET_FILE:ral_test> --gtest_filter=OpenCl/*)
add_test(NAME ral_test.vulkan CONFIGURATIONS all
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/vulkan-env $<TARGET_FILE:ral_test> --gtest_filter=Vulkan/*)
set_tests_properties(ral_test PROPERTIES ENVIRONMENT GTEST_FILTER=-Cuda/*:OpenCl/*:Vulkan/*)
foreach(library cuda_standin cublas_standin)
  set_property(TEST ral_test.cuda APPEND PROPERTY
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:${library}>)
endforeach()
set_tests_properties(ral_test.opencl ral_test.vulkan PROPERTIES LABELS gpu)
set_tests_properties(ral_test.cuda ral_test.opencl ral_test.vulkan PROPERTIES
  FAIL_REGULAR_EXPRESSION "SKIPPED;Running 0 tests")

pliant_test(ral_cuda_test
  SOURCES cuda_graph_test.cc cuda_matmul_test.cc cuda_sharing_test.cc cuda_test.cc
  DEPS pliant_ral cublas_standin
  PCH base_test)
add_dependencies(ral_cuda_test pliant_gpu_test_objects)
