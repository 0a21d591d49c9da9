# pliant_fuzzer(NAME ...) declares NAME_fuzzer. With PLIANT_FUZZ it is a libFuzzer program; otherwise
# it is a test that replays corpus/NAME.
function(pliant_fuzzer name)
  set(target ${name}_fuzzer)
  pliant_program(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(PLIANT_FUZZ)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${target} PRIVATE pliant_fuzz_replay)
    add_test(NAME ${target} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

pliant_library(pliant_fuzz_replay SOURCES replay.cc PCH base)

# These sources stand in for their libraries, which take minutes to build under the sanitizers.
pliant_fuzzer(npy
  SOURCES npy_fuzzer.cc ${PROJECT_SOURCE_DIR}/ral/cpu/fork_safety.cc
          ${PROJECT_SOURCE_DIR}/runtime/memory/output_pool.cc
          ${PROJECT_SOURCE_DIR}/runtime/tensor.cc ${PROJECT_SOURCE_DIR}/tools/tensors/npy.cc
  DEPS absl::inlined_vector absl::statusor absl::strings
  PCH base)

# It is the fuzzer's own code, so it is neither traced nor checked. The tests only compile it.
add_library(pliant_wire_mutator OBJECT wire_mutator.cc)
target_compile_options(pliant_wire_mutator PRIVATE -fno-sanitize=all)
if(PLIANT_FUZZ)
  set(mutator pliant_wire_mutator)
endif()

pliant_fuzzer(loader SOURCES loader_fuzzer.cc DEPS pliant_runtime ${mutator} PCH base)
pliant_fuzzer(importer SOURCES importer_fuzzer.cc DEPS pliant_onnx ${mutator} PCH mlir)
