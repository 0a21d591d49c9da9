# Outside libraries. scripts/install-packages installs them on Debian 12.

find_package(Threads REQUIRED)
find_program(PLIANT_PROTOC protoc REQUIRED)

# ---- Sources that scripts/fetch-sources gets. A folder that it has filled is only read.

set(PLIANT_SOURCES_DIR ${PROJECT_BINARY_DIR}/sources CACHE PATH
    "Holds what scripts/fetch-sources lists. What is missing is fetched.")
foreach(name abseil protobuf onnx onnxruntime dlpack khronos)
  if(NOT EXISTS ${PLIANT_SOURCES_DIR}/${name})
    execute_process(COMMAND ${CMAKE_COMMAND} -E env PYTHON=${Python_EXECUTABLE}
                            ${PROJECT_SOURCE_DIR}/scripts/fetch-sources ${PLIANT_SOURCES_DIR}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()
set(PLIANT_ONNX_PROTO ${PLIANT_SOURCES_DIR}/onnx/onnx.proto)

# ---- abseil and protobuf. Pliant's shared libraries hold private copies, so that a program may have
# others. Debian's static archives are not position-independent, so these are built from source.

block()
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # Their options then take the values below.
  set(BUILD_SHARED_LIBS OFF)
  set(BUILD_TESTING OFF)
  set(ABSL_PROPAGATE_CXX_STD ON)
  foreach(option INSTALL BUILD_TESTS BUILD_PROTOC_BINARIES WITH_ZLIB)
    set(protobuf_${option} OFF)
  endforeach()
  get_directory_property(own_options COMPILE_OPTIONS)
  add_compile_options(-w)
  foreach(name abseil protobuf)
    add_subdirectory(${PLIANT_SOURCES_DIR}/${name} ${PROJECT_BINARY_DIR}/outside/${name}
                     EXCLUDE_FROM_ALL SYSTEM)
  endforeach()
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${own_options}")
endblock()

# ---- LLVM and MLIR. What is installed links them statically. Tests link Debian's shared libraries,
# which takes a fraction of the time.

set(PLIANT_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
find_package(MLIR REQUIRED CONFIG HINTS ${PLIANT_LLVM_ROOT}/lib/cmake/mlir)

# pliant_llvm and pliant_mlir are static for a target with the property PLIANT_SELF_CONTAINED. The
# archives are named by path because Debian's targets for them lead back to the shared library. lld
# takes only what is used, in any order.
foreach(name LLVM MLIR)
  string(TOLOWER pliant_${name} target)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/lib${name}*.a)
  list(TRANSFORM archives PREPEND "$<$<BOOL:$<TARGET_PROPERTY:PLIANT_SELF_CONTAINED>>:")
  list(TRANSFORM archives APPEND ">")
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE
    ${archives} $<$<NOT:$<BOOL:$<TARGET_PROPERTY:PLIANT_SELF_CONTAINED>>>:${name}>)
endforeach()
target_link_libraries(pliant_mlir INTERFACE pliant_llvm)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include
                    ${PROJECT_SOURCE_DIR}/compiler/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated ${LLVM_INCLUDE_DIRS}
                    ${PLIANT_SOURCES_DIR}/abseil ${PLIANT_SOURCES_DIR}/protobuf/src)
