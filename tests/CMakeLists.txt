find_package(GTest REQUIRED)
pliant_precompiled_header(base_test ${PROJECT_SOURCE_DIR}/cmake/pch/base_test.h)
pliant_precompiled_header(mlir_test ${PROJECT_SOURCE_DIR}/cmake/pch/mlir_test.h)
add_dependencies(pliant_mlir_test_pch pliant_ir_generated)

add_subdirectory(shape_analysis)
add_subdirectory(ir)
add_subdirectory(fusion)
add_subdirectory(proto)
add_subdirectory(ral)
add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(examples)
add_subdirectory(compatibility)
add_subdirectory(fuzz)
add_subdirectory(aarch64)
if(PLIANT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

find_program(PLIANT_LIT lit PATHS ${PLIANT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
add_test(NAME lit
  COMMAND ${PLIANT_LIT} --succinct --verbose --no-progress-bar --param build=${PROJECT_BINARY_DIR}
          --param llvm=${PLIANT_LLVM_ROOT} --param onnx_proto=${PLIANT_ONNX_PROTO}
          ${CMAKE_CURRENT_SOURCE_DIR})
