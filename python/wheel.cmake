# Runs first when pip builds a wheel, to name in one message all that the machine lacks.

set(missing)
# The Debian package is missing unless the program, header or library `name` is found.
function(pliant_require package name)
  find_file(found ${name} NO_CACHE PATHS ENV PATH /usr/include ${PLIANT_LLVM_ROOT} /usr/lib/llvm-22)
  if(NOT found)
    set(missing ${missing} ${package} PARENT_SCOPE)
  endif()
endfunction()
pliant_require(clang-22 clang++-22)
pliant_require(lld-22 ld.lld-22)
pliant_require(protobuf-compiler protoc)
pliant_require(libmlir-22-dev include/mlir/IR/Builders.h)
pliant_require(llvm-22-dev include/llvm/IR/Module.h)
pliant_require(llvm-22-tools bin/FileCheck)
pliant_require(mlir-22-tools bin/mlir-tblgen)
pliant_require(libzstd-dev zstd.h)
pliant_require(zlib1g-dev zlib.h)
pliant_require(libcxxopts-dev cxxopts.hpp)
pliant_require(libpcre2-dev pcre2.h)
pliant_require(opencl-c-headers CL/cl_ext.h)
pliant_require(libspirv-cross-c-shared-dev spirv_cross/spirv_msl.hpp)

# Shared with the development build, so that they are fetched once and ccache serves both.
set(PLIANT_SOURCES_DIR ${CMAKE_SOURCE_DIR}/build/sources CACHE PATH "")
if(NOT EXISTS ${PLIANT_SOURCES_DIR}/protobuf)
  pliant_require(dpkg-dev dpkg-source)
endif()
if(Python_INCLUDE_DIR AND NOT EXISTS ${Python_INCLUDE_DIR}/Python.h)
  list(APPEND missing python3-dev)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR
    "Pliant cannot be built from source without these Debian 12 packages. As root, run:\n"
    "  apt-get update && apt-get install ${missing}\n"
    "A wheel that is already built needs none of them.")
endif()
