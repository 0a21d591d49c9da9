pliant_test(runtime_test
  SOURCES c_api_test.cc driver_test.cc fork_test.cc model_test.cc output_pool_test.cc
          plan_loader_test.cc program_builder.cc state_test.cc steps_test.cc
  DEPS pliant_runtime_c_api
  PCH base_test)
add_dependencies(runtime_test pliant_test_objects)

# A sanitizer build borrows another build's compiler, which would take it many minutes to make.
set(PLIANT_COMMAND pliant CACHE STRING "The program that compiles the tests' encoder")
set(onnx ${PROJECT_SOURCE_DIR}/examples/tiny_encoder/model.onnx)
set(encoder ${CMAKE_CURRENT_BINARY_DIR}/encoder.pliant)
set(cuda_encoder ${CMAKE_CURRENT_BINARY_DIR}/cuda_encoder.pliant)
add_custom_command(
  OUTPUT ${encoder}
  COMMAND ${PLIANT_COMMAND} compile ${onnx} -o ${encoder}
  DEPENDS ${PLIANT_COMMAND} ${onnx})
add_custom_command(
  OUTPUT ${cuda_encoder}
  COMMAND ${PLIANT_COMMAND} compile ${onnx} --target cuda -o ${cuda_encoder}
  DEPENDS ${PLIANT_COMMAND} ${onnx})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tests/runtime/encoder_file.h
     CONTENT "#define PLIANT_ENCODER_FILE \"${encoder}\"
#define PLIANT_CUDA_ENCODER_FILE \"${cuda_encoder}\"\n")

pliant_test(embedding_test
  SOURCES stress_test.cc wrapper_test.cc ${encoder}
  DEPS pliant_runtime_c_api
  PCH base_test)

pliant_test(cuda_call_test
  SOURCES cuda_call_test.cc ${cuda_encoder} ${encoder}
  DEPS cuda_standin pliant_runtime_c_api
  PCH base_test)
