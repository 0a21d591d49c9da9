# The compiler, the linker and the flags that every target shares.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22)
  message(FATAL_ERROR
    "Pliant needs clang 22, not ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}: GCC spells "
    "type ids differently from Debian's libMLIR, and then answers trait queries wrongly. "
    "Configure an empty build folder with -DCMAKE_CXX_COMPILER=clang++-22.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The time goes into generated code and into LLVM, so -O1 costs little and builds sooner. Targets
# on the path of a call ask for -O2 themselves. MLIR's headers must see NDEBUG, as libMLIR did.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")
add_compile_definitions(NDEBUG)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# One precompiled header serves libraries and programs only if both are built as -fPIC.
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-sign-compare
                    -ffp-contract=off -ffunction-sections -fdata-sections "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(-fuse-ld=lld)

option(PLIANT_FUZZ "Instrument everything for libFuzzer, ASan and UBSan, as scripts/fuzz does" OFF)
if(PLIANT_FUZZ)
  set(PLIANT_SANITIZE address,undefined CACHE STRING "" FORCE)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

set(PLIANT_SANITIZE "" CACHE STRING "Sanitizers for everything, such as thread or address,undefined")
if(PLIANT_SANITIZE)
  add_compile_options(-fsanitize=${PLIANT_SANITIZE} -fno-sanitize-recover=all -gline-tables-only
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PLIANT_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
