set(generated_files)
function(pliant_tablegen source output)
  set(path ${PROJECT_BINARY_DIR}/generated/ir/${output})
  add_custom_command(OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIRS}
            --write-if-changed ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${path}
    DEPENDS dialect.td ${source})
  set(generated_files ${generated_files} ${path} PARENT_SCOPE)
endfunction()

pliant_tablegen(dialect.td dialect.h.inc -gen-dialect-decls)
pliant_tablegen(dialect.td dialect.cc.inc -gen-dialect-defs)
pliant_tablegen(dialect.td enums.h.inc -gen-enum-decls)
pliant_tablegen(dialect.td enums.cc.inc -gen-enum-defs)
pliant_tablegen(dialect.td types.h.inc -gen-typedef-decls)
pliant_tablegen(dialect.td types.cc.inc -gen-typedef-defs)
pliant_tablegen(dialect.td attributes.h.inc -gen-attrdef-decls)
pliant_tablegen(dialect.td attributes.cc.inc -gen-attrdef-defs)
pliant_tablegen(ops.td ops.h.inc -gen-op-decls)
pliant_tablegen(ops.td ops.cc.inc -gen-op-defs)
add_custom_target(pliant_ir_generated DEPENDS ${generated_files})

pliant_library(pliant_ir
  SOURCES carries.cc data.cc data_files.cc dialect.cc indexing.cc ops.cc shape_facts.cc verify.cc
          widening.cc
  DEPS pliant_shape_analysis pliant_mlir
  PCH mlir)
add_dependencies(pliant_ir pliant_ir_generated)
add_dependencies(pliant_mlir_pch pliant_ir_generated)
