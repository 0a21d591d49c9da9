// The folder of `pliant compile --emit-metal`. docs/reference/gpus.md describes its manifest.
#ifndef PLIANT_TOOLS_METAL_FOLDER_H_
#define PLIANT_TOOLS_METAL_FOLDER_H_

#include <string>

#include "absl/status/status.h"
#include "proto/model.pb.h"

namespace pliant::tools {

// `program` must be for Vulkan. Nothing is written unless every kernel can be translated.
absl::Status WriteMetalFolder(const proto::Program& program, const std::string& folder);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_METAL_FOLDER_H_
