pliant_library(pliant_reference
  SOURCES array.cc combine.cc interpreter.cc map.cc movement.cc
  DEPS pliant_ir
  PCH mlir)
