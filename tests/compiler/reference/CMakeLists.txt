pliant_library(pliant_test_ir_text
  SOURCES ir_text.cc
  DEPS pliant_reference
  PCH mlir)

pliant_test(reference_test
  SOURCES interpreter_test.cc
  DEPS pliant_test_ir_text
  PCH mlir_test)
