pliant_library(pliant_kernels
  SOURCES front_end.cc
  DEPS pliant_ir pliant_reference
  PCH mlir)
