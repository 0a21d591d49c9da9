# Functions that declare Pliant's libraries and tests.

# pliant_precompiled_header(NAME HEADER) builds HEADER once, for targets that name it after PCH.
function(pliant_precompiled_header name header)
  set(stub ${PROJECT_BINARY_DIR}/generated/${name}_pch.cc)
  file(CONFIGURE OUTPUT ${stub} CONTENT "")
  add_library(pliant_${name}_pch OBJECT ${stub})
  target_precompile_headers(pliant_${name}_pch PRIVATE ${header})
  if(name MATCHES "_test$")  # It must see the definitions that GoogleTest gives its users.
    target_link_libraries(pliant_${name}_pch PRIVATE GTest::gmock)
  endif()
endfunction()

# Applies the arguments that the functions below share: SOURCES ... [DEPS ...] [PCH NAME].
function(pliant_configure target)
  cmake_parse_arguments(ARG "" "PCH" "SOURCES;DEPS" ${ARGN})
  target_sources(${target} PRIVATE ${ARG_SOURCES})
  target_link_libraries(${target} PUBLIC ${ARG_DEPS})
  if(ARG_PCH)
    target_precompile_headers(${target} REUSE_FROM pliant_${ARG_PCH}_pch)
  endif()
endfunction()

function(pliant_library target)
  add_library(${target} STATIC)
  pliant_configure(${target} ${ARGN})
endfunction()

# pliant_shared_library(NAME ...) declares libpliant-NAME.so, or Pliant::NAME, from all of SOURCES
# and what they use of DEPS. It exports only what c_api/exports.map in the folder NAME lists.
function(pliant_shared_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  set(target pliant_${name}_shared)
  set(exports ${PROJECT_SOURCE_DIR}/${name}/c_api/exports.map)
  add_library(${target} SHARED ${ARG_SOURCES})
  add_library(Pliant::${name} ALIAS ${target})
  # LLVM can compress with these two. They are needed only if such code is kept.
  target_link_libraries(${target} PRIVATE ${ARG_DEPS} z zstd)
  # nodelete: worker threads and fork handlers may outlive a dlclose.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},--gc-sections,--as-needed,--build-id=sha1,-z,nodelete)
  if(NOT PLIANT_SANITIZE)  # A sanitizer's own symbols come from the program.
    # Some of LLVM's archives hold megabytes of debug information.
    target_link_options(${target} PRIVATE LINKER:--no-undefined $<$<CONFIG:Release>:LINKER:-S>)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME pliant-${name} EXPORT_NAME ${name} SOVERSION 0
    INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON LINK_DEPENDS ${exports} LINK_DEPENDS_NO_SHARED ON
    PLIANT_SELF_CONTAINED ON)
endfunction()

# Generates STEM.h.inc and STEM.cc.inc from SOURCE with mlir-tblgen's -gen-KIND-decls and -defs.
# Further arguments go to mlir-tblgen.
function(pliant_tablegen source stem kind)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(stem ${PROJECT_BINARY_DIR}/generated/${folder}/${stem})
  set(tblgen mlir-tblgen -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIRS} --write-if-changed
             ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${stem}.h.inc ${stem}.cc.inc
    COMMAND ${tblgen} -gen-${kind}-decls ${ARGN} -o ${stem}.h.inc
    COMMAND ${tblgen} -gen-${kind}-defs ${ARGN} -o ${stem}.cc.inc
    DEPENDS ${PROJECT_SOURCE_DIR}/ir/dialect.td ${PROJECT_SOURCE_DIR}/ir/interfaces.td ${source})
  set(generated_files ${generated_files} ${stem}.h.inc PARENT_SCOPE)
endfunction()

function(pliant_program target)
  add_executable(${target})
  pliant_configure(${target} ${ARGN})
endfunction()

# A GoogleTest program in build/tests/bin, run by CTest as one test.
function(pliant_test target)
  pliant_program(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${target} COMMAND ${target} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

pliant_precompiled_header(base ${PROJECT_SOURCE_DIR}/cmake/pch/base.h)
pliant_precompiled_header(mlir ${PROJECT_SOURCE_DIR}/cmake/pch/mlir.h)
