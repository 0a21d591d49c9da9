// The back end for the simulated scratchpad accelerator. Each stream has a chip to itself, and
// simulates a launch before it returns.
#ifndef PLIANT_RAL_SCRATCHPAD_SCRATCHPAD_DEVICE_H_
#define PLIANT_RAL_SCRATCHPAD_SCRATCHPAD_DEVICE_H_

#include <memory>
#include <string>

#include "ral/device.h"

namespace pliant::ral::scratchpad {

// `settings` describe the chip, as for Chip::From. There is only device 0.
absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number,
                                                     absl::Span<const std::string> settings = {});

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_SCRATCHPAD_DEVICE_H_
