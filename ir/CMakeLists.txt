# Generates STEM.h.inc and STEM.cc.inc from SOURCE with mlir-tblgen's -gen-KIND-decls and -defs.
# Further arguments go to mlir-tblgen.
function(pliant_tablegen source stem kind)
  set(stem ${PROJECT_BINARY_DIR}/generated/ir/${stem})
  set(tblgen mlir-tblgen -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIRS} --write-if-changed
             ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${stem}.h.inc ${stem}.cc.inc
    COMMAND ${tblgen} -gen-${kind}-decls ${ARGN} -o ${stem}.h.inc
    COMMAND ${tblgen} -gen-${kind}-defs ${ARGN} -o ${stem}.cc.inc
    DEPENDS dialect.td interfaces.td ${source})
  set(generated_files ${generated_files} ${stem}.h.inc PARENT_SCOPE)
endfunction()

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
