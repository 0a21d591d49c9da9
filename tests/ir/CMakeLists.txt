pliant_test(ir_test
  SOURCES data_test.cc indexing_test.cc interfaces_test.cc shape_facts_test.cc
  DEPS pliant_test_ir_text
  PCH mlir_test)
