# Runs generated AArch64 code under qemu-user. Only the server needs the cross libraries, so it is
# not in the default build, and only `ctest -C all` runs the tests that use it.
set(sysroot /usr/aarch64-linux-gnu)
set(server ${PROJECT_BINARY_DIR}/tests/bin/kernel_server)
add_custom_command(
  OUTPUT ${server}
  # It calls nothing in libm itself, but the kernels that it loads do.
  COMMAND ${CMAKE_C_COMPILER} --target=aarch64-linux-gnu -fuse-ld=lld -O1 -Wall -Wextra -Werror
          -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/kernel_server.c -o ${server}
          -Wl,--no-as-needed -lm
  DEPENDS kernel_server.c protocol.h ${PROJECT_SOURCE_DIR}/ral/kernel_abi.h)
add_custom_target(aarch64_kernel_server DEPENDS ${server})

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tests/aarch64/paths.h CONTENT [[
#define PLIANT_AARCH64_LINKER "${PLIANT_LLVM_ROOT}/bin/ld.lld"
#define PLIANT_AARCH64_SERVER "${server}"
#define PLIANT_AARCH64_SYSROOT "${sysroot}"
]])

pliant_library(pliant_test_aarch64
  SOURCES emulated_device.cc emulator.cc shared_memory.cc
  DEPS pliant_runtime
  PCH base)

pliant_program(pliant-qemu SOURCES main.cc DEPS pliant_commands pliant_test_aarch64)
set_target_properties(pliant-qemu PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_test(NAME aarch64_kernels COMMAND codegen_test --qemu CONFIGURATIONS all)
# The runtime must also pass over the level that comes first.
add_test(NAME aarch64_encoder
  COMMAND pliant-qemu check --cpu x86-64-v3,armv8-a ${PROJECT_SOURCE_DIR}/examples/tiny_encoder
  CONFIGURATIONS all)
set_tests_properties(aarch64_kernels aarch64_encoder PROPERTIES LABELS qemu)
