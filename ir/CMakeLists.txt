pliant_tablegen(dialect.td dialect dialect)
pliant_tablegen(dialect.td enums enum)
pliant_tablegen(dialect.td types typedef)
pliant_tablegen(dialect.td attributes attrdef)
pliant_tablegen(interfaces.td interfaces op-interface)
pliant_tablegen(ops.td ops op)
pliant_tablegen(kernels/ops.td kernels/dialect dialect -dialect=pk)
pliant_tablegen(kernels/ops.td kernels/types typedef -typedefs-dialect=pk)
pliant_tablegen(kernels/ops.td kernels/ops op)
add_custom_target(pliant_ir_generated DEPENDS ${generated_files})

pliant_library(pliant_ir
  SOURCES carries.cc data.cc data_files.cc dialect.cc indexing.cc kernels/ops.cc kernels/patterns.cc
          ops.cc primitives/combining.cc primitives/elementwise.cc primitives/map.cc
          primitives/views.cc shape_facts.cc verify.cc widening.cc
  DEPS pliant_shape_analysis pliant_mlir
  PCH mlir)
add_dependencies(pliant_ir pliant_ir_generated)
add_dependencies(pliant_mlir_pch pliant_ir_generated)
