#include "ral/driver.h"

#include <algorithm>
#include <atomic>

#include "ral/cpu/host.h"
#include "ral/cuda/cuda_device.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/opencl/opencl_device.h"
#include "ral/scratchpad/instructions.h"
#include "ral/scratchpad/scratchpad_device.h"
#include "ral/vulkan/vulkan_device.h"

namespace pliant::ral {
namespace {

constexpr Driver kBuiltIn[] = {
    {.target = "cpu",
     .abi_version = PLIANT_KERNEL_ABI_VERSION,
     .open = [](const OpenOptions& options) -> absl::StatusOr<std::unique_ptr<Device>> {
       return cpu::CreateDevice(options.host);
     },
     .shares_host_memory = true,
     .check_supports = cpu::CheckHostSupports,
     .has_library_call = IsOneOf<ArgSort, TruePositions, Scatter, Append, Layer>},
    {.target = "cuda",
     .abi_version = PLIANT_GPU_KERNEL_ABI_VERSION,
     .open =
         [](const OpenOptions& options) {
           return cuda::CreateDevice(options.number, options.library_folders);
         },
     .has_library_call = IsOneOf<Matmul>,
     .block_threads = PLIANT_GPU_BLOCK_THREADS,
     .most_arguments = PLIANT_GPU_BUFFERS_AND_SCALARS,
     .buffer_alignment = PLIANT_GPU_BUFFER_ALIGNMENT,
     // This is CU_STREAM_LEGACY. It waits for the default stream, where such a caller most likely
     // writes that memory.
     .default_stream = 1},
    {.target = "opencl",
     .abi_version = PLIANT_GPU_KERNEL_ABI_VERSION,
     .open =
         [](const OpenOptions& options) {
           return opencl::CreateDevice(options.number, options.features);
         },
     .block_threads = PLIANT_GPU_BLOCK_THREADS,
     .most_arguments = PLIANT_GPU_BUFFERS_AND_SCALARS,
     .buffer_alignment = PLIANT_GPU_BUFFER_ALIGNMENT},
    {.target = "vulkan",
     .abi_version = PLIANT_GPU_KERNEL_ABI_VERSION,
     .open =
         [](const OpenOptions& options) {
           return vulkan::CreateDevice(options.number, options.features);
         },
     .block_threads = PLIANT_GPU_BLOCK_THREADS,
     .most_arguments = PLIANT_GPU_BUFFERS_AND_SCALARS,
     .buffer_alignment = PLIANT_GPU_BUFFER_ALIGNMENT},
    {.target = "scratchpad",
     .abi_version = scratchpad::kAbiVersion,
     .open =
         [](const OpenOptions& options) {
           return scratchpad::CreateDevice(options.number, options.features);
         }},
};

// The rows that were added, newest first. The list has no lock, which a fork could leave held.
struct Row {
  Driver driver;
  const Row* older;
};
constinit std::atomic<const Row*> newest = nullptr;

}  // namespace

void RegisterDriver(const Driver& driver) {
  auto* row = new Row{driver, newest};
  while (!newest.compare_exchange_weak(row->older, row)) {
  }
}

const Driver* FindDriver(absl::string_view target) {
  for (const Row* row = newest; row != nullptr; row = row->older) {
    if (row->driver.target == target) return &row->driver;
  }
  const Driver* driver = std::ranges::find(kBuiltIn, target, &Driver::target);
  return driver == std::end(kBuiltIn) ? nullptr : driver;
}

}  // namespace pliant::ral
