pliant_library(pliant_reference
  SOURCES array.cc combine.cc interpreter.cc map.cc movement.cc programs.cc
  DEPS pliant_ir
  PCH mlir)
