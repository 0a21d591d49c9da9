// The back end that runs kernels on this machine's CPU.
#ifndef PLIANT_RAL_CPU_CPU_DEVICE_H_
#define PLIANT_RAL_CPU_CPU_DEVICE_H_

#include <memory>

#include "ral/cpu/memory.h"
#include "ral/device.h"

namespace pliant::ral::cpu {

class Workers;

struct DeviceOptions {
  std::shared_ptr<Workers> workers;  // Null leaves all work to the calling thread.
  // Applies to buffers, to scratch, which is then new for each launch, and to imports, which are
  // then copies.
  Guard guard = Guard::kNone;
};

// Its addresses are host pointers, so kernels may also be given memory that it did not allocate.
// Its streams do their work before they return, and share the workers.
std::unique_ptr<Device> CreateDevice(const DeviceOptions& options);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_CPU_DEVICE_H_
