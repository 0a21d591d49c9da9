set(call_path block_pool.cc call_memory.cc context.cc expr_table.cc input_binding.cc output_pool.cc
              shape_state.cc tensor.cc)
pliant_library(pliant_runtime
  SOURCES ${call_path} call_errors.cc executable.cc memory_budget.cc model.cc plan_loader.cc
          preview.cc
  DEPS pliant_proto pliant_ral absl::inlined_vector
  PCH base)
set_source_files_properties(${call_path} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
