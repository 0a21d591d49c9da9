pliant_program(graph_property_test
  SOURCES child.cc elementwise_rules.cc generator.cc graph.cc graph_builder.cc main.cc
          matmul_rules.cc movement_rules.cc operations.cc reduction_rules.cc shrink.cc trial.cc
          window_rules.cc
  DEPS pliant_compiler pliant_tool_parts
  PCH mlir)
set_target_properties(graph_property_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME graph_property_test COMMAND graph_property_test)
