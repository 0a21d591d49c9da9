// Translates one of the Vulkan target's shaders to Metal Shading Language, with SPIRV-Cross.
#ifndef PLIANT_TOOLS_METAL_SOURCE_H_
#define PLIANT_TOOLS_METAL_SOURCE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace pliant::tools {

// The kernel declares `scratch_bytes` of threadgroup memory, if it uses any.
absl::StatusOr<std::string> MetalSource(std::vector<uint32_t> shader, int64_t scratch_bytes);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_METAL_SOURCE_H_
