pliant_test(jit_test
  SOURCES cache_test.cc concurrency_test.cc key_test.cc
  DEPS pliant_jit pliant_runtime
  PCH base_test)
set_property(SOURCE key_test.cc
  PROPERTY COMPILE_DEFINITIONS PLIANT_LIBRARIES="${CMAKE_CURRENT_BINARY_DIR}")

foreach(style sha1 none)
  foreach(constant 1 2)
    set(library build_id_${style}_${constant})
    add_library(${library} MODULE constant.cc)
    target_compile_definitions(${library} PRIVATE PLIANT_CONSTANT=${constant})
    target_link_options(${library} PRIVATE LINKER:--build-id=${style})
    set_target_properties(${library} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_dependencies(jit_test ${library})
  endforeach()
endforeach()
