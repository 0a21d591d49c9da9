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
