find_package(benchmark REQUIRED)

pliant_program(pliant-benchmarks
  SOURCES suites/graph.cc suites/harness.cc suites/machine.cc suites/main.cc suites/models.cc
          suites/suites.cc
  DEPS absl::cleanup benchmark::benchmark pliant_compiler pliant_tool_parts
  PCH base)
set_source_files_properties(suites/machine.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# One iteration of each suite's smallest model. The program fails if any benchmark does.
set(small /Tiny ^Call/ ^Machine/.*:1$ ^Matmul/depth:257/ ^Attention/head_size:32/.*:17/
          /InCache/columns:1001/ ^Softmax/InCache/columns:383/)
list(JOIN small | filter)
add_test(NAME benchmarks
  COMMAND pliant-benchmarks --benchmark_min_time=0 --benchmark_filter=${filter})
