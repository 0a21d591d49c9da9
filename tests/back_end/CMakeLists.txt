pliant_test(back_end_test
  SOURCES abacus_compiler.cc abacus_driver.cc back_end_test.cc
  DEPS pliant_jit pliant_runtime pliant_test_model_text
  PCH mlir_test)
