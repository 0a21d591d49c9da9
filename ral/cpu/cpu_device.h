// The back end that runs kernels on this machine's CPU.
#ifndef PLIANT_RAL_CPU_CPU_DEVICE_H_
#define PLIANT_RAL_CPU_CPU_DEVICE_H_

#include <memory>

#include "ral/cpu/memory.h"
#include "ral/device.h"

namespace pliant::ral::cpu {

struct DeviceOptions {
  int threads = 1;  // Exactly so many, the caller included. See ThreadCount in host.h.
  // Applies to buffers, to scratch, which is then new for each launch, and to imports, which are
  // then copies.
  Guard guard = Guard::kNone;
};

// Its addresses are host pointers, so kernels may also be given memory that it did not allocate.
// Its streams do their work before they return, and share one pool of threads.
std::unique_ptr<Device> CreateDevice(const DeviceOptions& options);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_CPU_DEVICE_H_
