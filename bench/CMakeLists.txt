find_package(benchmark REQUIRED)

pliant_library(pliant_bench_models
  SOURCES suites/graph.cc suites/models.cc
  DEPS pliant_onnx_schema pliant_runtime
  PCH base)

pliant_program(pliant-benchmarks
  SOURCES suites/harness.cc suites/machine.cc suites/main.cc suites/suites.cc
  DEPS benchmark::benchmark pliant_bench_models pliant_compiler pliant_tool_parts
  PCH base)
set_source_files_properties(suites/machine.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# One iteration of each suite's smallest model. The program fails if any benchmark does.
set(small /Tiny ^Call/ ^Machine/.*:1$ ^Matmul/depth:257/ ^Attention/head_size:32/.*:17/
          /InCache/columns:1001/ ^Softmax/InCache/columns:383/)
list(JOIN small | filter)
add_test(NAME benchmarks
  COMMAND pliant-benchmarks --benchmark_min_time=0 --benchmark_filter=${filter})

# For scripts/gpu-bundle. Of the machine that it runs on, it needs only the C library.
pliant_program(pliant-gpu-runner
  SOURCES gpu_bundle/recorded_call.cc gpu_bundle/reference.cc gpu_bundle/runner.cc
          gpu_bundle/timing.cc
  DEPS pliant_bench_models pliant_commands libz.a libzstd.a
  PCH base)
set_target_properties(pliant-gpu-runner PROPERTIES PLIANT_SELF_CONTAINED ON)
target_link_options(pliant-gpu-runner PRIVATE LINKER:--gc-sections,--as-needed)
if(NOT PLIANT_SANITIZE)
  target_link_options(pliant-gpu-runner PRIVATE -static-libstdc++ -static-libgcc LINKER:-s)
endif()

# The bundle's other tests need no PyTorch, and tests/gpu registers them.
if(PLIANT_BUILD_PYTHON)
  add_test(NAME torch_gpu_bundle CONFIGURATIONS all
    COMMAND ${PROJECT_SOURCE_DIR}/build/torch-env/bin/python -B -m pytest --quiet
            -p no:cacheprovider test_bundle.py -k real_pytorch
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/gpu)
  set_tests_properties(torch_gpu_bundle PROPERTIES LABELS torch FIXTURES_REQUIRED torch_env
    ENVIRONMENT "PLIANT_COMMAND=$<TARGET_FILE:pliant>;OMP_WAIT_POLICY=PASSIVE")
endif()
