# Kernels are built without the project's flags, which could add imports such as a sanitizer's.
set(objects)
foreach(stem test_kernels forbidden_import)
  add_custom_command(
    OUTPUT ${stem}.o
    COMMAND ${CMAKE_C_COMPILER} -O1 -fPIC -fno-stack-protector -I${PROJECT_SOURCE_DIR}
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.c -o ${stem}.o
    DEPENDS ${stem}.c ${PROJECT_SOURCE_DIR}/ral/kernel_abi.h)
  list(APPEND objects ${stem}.o)
endforeach()
add_custom_target(pliant_test_objects DEPENDS ${objects})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tests/ral/object_folder.h
     CONTENT "#define PLIANT_TEST_OBJECTS \"${CMAKE_CURRENT_BINARY_DIR}\"\n")

pliant_test(ral_test
  SOURCES conformance_test.cc cpu_test.cc thread_pool_test.cc
  DEPS pliant_ral
  PCH base_test)
add_dependencies(ral_test pliant_test_objects)
