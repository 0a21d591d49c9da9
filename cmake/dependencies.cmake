# Outside libraries. scripts/install-packages installs them on Debian 12.

set(PLIANT_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
find_package(MLIR REQUIRED CONFIG HINTS ${PLIANT_LLVM_ROOT}/lib/cmake/mlir)
find_package(absl REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated ${LLVM_INCLUDE_DIRS})
