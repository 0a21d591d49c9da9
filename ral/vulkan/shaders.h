// A model's shaders, each of which the driver compiles when it is first launched.
#ifndef PLIANT_RAL_VULKAN_SHADERS_H_
#define PLIANT_RAL_VULKAN_SHADERS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/device.h"
#include "ral/vulkan/context.h"
#include "ral/vulkan/shader_abi.h"

namespace pliant::ral::vulkan {

using Pipeline = std::shared_ptr<std::remove_pointer_t<VkPipeline>>;

// What a Function's handle points to. Any number of threads may use it.
class Shader {
 public:
  // `form` is null if the device can run none of the kernel's.
  Shader(const Context& context, std::string name, const Form* form,
         std::shared_ptr<const CodeCache> cache);

  // A pipeline has a fixed scratch. Its size is rounded up, so that a shader has only a few.
  absl::StatusOr<Pipeline> PipelineFor(uint32_t block_threads, uint32_t scratch_bytes);

 private:
  absl::StatusOr<Pipeline> Compile(uint32_t block_threads, uint32_t scratch_bytes) const;
  absl::StatusOr<Pipeline> CompileWith(const VkSpecializationInfo& constants, bool fills_subgroups,
                                       VkPipelineCache cache) const;

  const Context& context_;
  std::string name_;
  std::vector<uint32_t> words_;
  bool has_matrices_ = false;
  bool has_subgroups_ = false;
  std::shared_ptr<const CodeCache> cache_;  // May be null
  std::mutex mutex_;
  std::map<std::pair<uint32_t, uint32_t>, Pipeline> pipelines_;
};

absl::StatusOr<std::unique_ptr<Module>> LoadShaders(const Context& context, const Code& code);

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_SHADERS_H_
