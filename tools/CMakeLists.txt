find_package(cxxopts 3.1 REQUIRED)
find_library(PLIANT_PCRE2 NAMES libpcre2-8.a pcre2-8 REQUIRED)
foreach(part msl glsl core)
  find_library(PLIANT_SPIRV_CROSS_${part} libspirv-cross-${part}.a REQUIRED)
  list(APPEND spirv_cross ${PLIANT_SPIRV_CROSS_${part}})
endforeach()

# What the commands are built from, apart from the compiler.
pliant_library(pliant_tool_parts
  SOURCES bench/bench_inputs.cc bench/measure.cc bench/simulation.cc
          check/case_folder.cc check/pattern.cc
          flags/call_flags.cc flags/dim_flag.cc flags/flags.cc
          inspect/inspection.cc inspect/inspection_dot.cc inspect/inspection_json.cc
          inspect/inspection_text.cc
          tensors/compare.cc tensors/elements.cc tensors/npy.cc tensors/tensor_file.cc
          text/escape.cc text/progress_line.cc text/table.cc
  DEPS pliant_onnx_schema pliant_runtime absl::str_format cxxopts::cxxopts pliant_llvm
       ${PLIANT_PCRE2}
  PCH base)

pliant_library(pliant_commands
  SOURCES command_line.cc flags/compile_flags.cc
          commands/bench_command.cc commands/check_command.cc commands/compile_command.cc
          commands/inspect_command.cc commands/model_operand.cc commands/run_command.cc
          metal/folder.cc metal/source.cc
  DEPS pliant_jit pliant_tool_parts ${spirv_cross}
  PCH base)
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS PLIANT_VERSION="${PROJECT_VERSION}")

target_sources(pliant_compiler_shared PRIVATE entry_point.cc)
target_link_libraries(pliant_compiler_shared PRIVATE pliant_commands)
pliant_program(pliant SOURCES main.cc DEPS Pliant::compiler)

# A pass plugin takes its symbols from this program, which therefore holds the whole of the two
# libraries that every pass needs, whether it uses them itself or not.
pliant_program(pliant-opt
  SOURCES opt_main.cc $<TARGET_OBJECTS:pliant_ir> $<TARGET_OBJECTS:pliant_shape_analysis>
  DEPS pliant_compiler
  PCH mlir)
set_target_properties(pliant-opt PROPERTIES ENABLE_EXPORTS ON)

add_subdirectory(hosts)
