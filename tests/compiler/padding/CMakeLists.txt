pliant_test(padding_bounds_test
  SOURCES bounds_test.cc
  DEPS pliant_padding
  PCH mlir_test)
