pliant_test(plan_test
  SOURCES pipeline_test.cc planner_test.cc
  DEPS pliant_compiler pliant_runtime pliant_test_ir_text
  PCH mlir_test)
