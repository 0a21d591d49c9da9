find_library(PLIANT_PCRE2 NAMES libpcre2-8.a pcre2-8 REQUIRED)

# What the commands are built from, apart from the compiler.
pliant_library(pliant_tool_parts
  SOURCES bench_inputs.cc call_flags.cc case_folder.cc compare.cc dim_flag.cc elements.cc escape.cc
          fixed_dims.cc flags.cc inspection.cc inspection_dot.cc inspection_json.cc
          inspection_text.cc measure.cc npy.cc pattern.cc progress_line.cc table.cc tensor_file.cc
  DEPS pliant_onnx_schema pliant_runtime absl::str_format pliant_llvm ${PLIANT_PCRE2}
  PCH base)

pliant_library(pliant_commands
  SOURCES bench_command.cc check_command.cc command_line.cc compile_command.cc compile_flags.cc
          inspect_command.cc model_operand.cc run_command.cc
  DEPS pliant_jit pliant_tool_parts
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
