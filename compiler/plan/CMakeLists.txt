pliant_library(pliant_plan
  SOURCES constraints.cc expr_table.cc kernels.cc placement.cc planner.cc storage.cc weights.cc
  DEPS pliant_codegen pliant_ir pliant_proto pliant_transforms
  PCH mlir)
