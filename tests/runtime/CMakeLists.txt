pliant_test(runtime_test
  SOURCES model_test.cc output_pool_test.cc plan_loader_test.cc program_builder.cc steps_test.cc
  DEPS pliant_runtime
  PCH base_test)
add_dependencies(runtime_test pliant_test_objects)
