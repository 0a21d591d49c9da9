// A device for tests, which runs AArch64 kernels under qemu-user. The rest of the runtime, and the
// library functions, stay native.
#ifndef PLIANT_TESTS_AARCH64_EMULATED_DEVICE_H_
#define PLIANT_TESTS_AARCH64_EMULATED_DEVICE_H_

namespace pliant::aarch64 {

// From now on this process loads only the AArch64 code of a model, at its best level, and runs it
// on one thread. Every buffer has guard pages: after it, unless LoadOptions asks for them before. A
// kernel that crashes fails its call.
void UseEmulatedDevice();

}  // namespace pliant::aarch64

#endif  // PLIANT_TESTS_AARCH64_EMULATED_DEVICE_H_
