pliant_library(pliant_fusion
  SOURCES cost_model.cc epilogue.cc greedy.cc grouping.cc merge.cc passes.cc reads.cc
          row_tiling.cc rules.cc
  DEPS pliant_ir
  PCH mlir)
