find_package(GTest REQUIRED)
pliant_precompiled_header(base_test ${PROJECT_SOURCE_DIR}/cmake/pch/base_test.h)
pliant_precompiled_header(mlir_test ${PROJECT_SOURCE_DIR}/cmake/pch/mlir_test.h)
add_dependencies(pliant_mlir_test_pch pliant_ir_generated)

add_subdirectory(shape_analysis)
add_subdirectory(ir)
add_subdirectory(fusion)
add_subdirectory(proto)
add_subdirectory(cuda_standin)
add_subdirectory(ral)
add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(examples)
add_subdirectory(compatibility)
add_subdirectory(fuzz)
add_subdirectory(aarch64)
add_subdirectory(gpu)
if(PLIANT_BUILD_PYTHON)
  add_subdirectory(python)
  add_subdirectory(install)
endif()

# pliant_script_test(NAME LABEL SCRIPT ARGUMENT...) is a heavy test that makes a build of its own.
function(pliant_script_test name label script)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/${script} ${ARGN} CONFIGURATIONS all)
  set_tests_properties(${name} PROPERTIES LABELS ${label} RUN_SERIAL ON TIMEOUT 3600)
endfunction()
pliant_script_test(thread_sanitizer sanitize sanitize thread)
pliant_script_test(address_sanitizer sanitize sanitize address)
pliant_script_test(wheel wheel check-wheel)
pliant_script_test(git_install git check-wheel --git)

find_program(PLIANT_LIT lit PATHS ${PLIANT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
add_test(NAME lit
  COMMAND ${PLIANT_LIT} --succinct --verbose --no-progress-bar --param build=${PROJECT_BINARY_DIR}
          --param llvm=${PLIANT_LLVM_ROOT} --param onnx_proto=${PLIANT_ONNX_PROTO}
          ${CMAKE_CURRENT_SOURCE_DIR})
