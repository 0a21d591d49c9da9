#include "ral/vulkan/shaders.h"

#include <algorithm>
#include <bit>

#include "ral/gpu_kernel_abi.h"
#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

constexpr uint32_t kLeastScratchBytes = 4096;

class Shaders final : public Module {
 public:
  explicit Shaders(std::vector<std::unique_ptr<Shader>> shaders) : shaders_(std::move(shaders)) {}

  Function function(size_t index) const override { return {shaders_[index].get()}; }

 private:
  std::vector<std::unique_ptr<Shader>> shaders_;
};

}  // namespace

absl::StatusOr<Pipeline> Shader::PipelineFor(uint32_t block_threads, uint32_t scratch_bytes) {
  const uint32_t rounded = std::min(std::bit_ceil(std::max(scratch_bytes, kLeastScratchBytes)),
                                    context_.description().limits.maxComputeSharedMemorySize);
  const std::scoped_lock lock(mutex_);
  Pipeline& pipeline = pipelines_[{block_threads, rounded}];
  if (pipeline != nullptr) return pipeline;
  const absl::StatusOr<Pipeline> compiled = Compile(block_threads, rounded);
  if (!compiled.ok()) return gpu::CannotFind(name_, compiled.status());
  return pipeline = *compiled;
}

absl::StatusOr<Pipeline> Shader::Compile(uint32_t block_threads, uint32_t scratch_bytes) const {
  constexpr uint32_t kWordBytes = sizeof(uint32_t);
  const Driver& driver = context_.driver();
  const VkShaderModuleCreateInfo source = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = words_.size() * kWordBytes,
                                           .pCode = words_.data()};
  PLIANT_ASSIGN_OR_RETURN(
      const Owned<VkShaderModule> module,
      context_.Create(driver.vkDestroyShaderModule, driver.vkCreateShaderModule, &source));
  const uint32_t values[] = {
      scratch_bytes / kWordBytes,
      std::min<uint32_t>(context_.description().least_subgroup, PLIANT_GPU_WARP_THREADS),
      block_threads};
  constexpr VkSpecializationMapEntry kEntries[] = {{kScratchWords, 0, kWordBytes},
                                                   {kShuffledThreads, kWordBytes, kWordBytes},
                                                   {kBlockThreads, 2 * kWordBytes, kWordBytes}};
  const VkSpecializationInfo constants = {std::size(kEntries), kEntries, sizeof values, values};
  const VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = name_.c_str(),
                .pSpecializationInfo = &constants},
      .layout = context_.layout()};
  PLIANT_ASSIGN_OR_RETURN(Owned<VkPipeline> pipeline,
                          context_.Create(driver.vkDestroyPipeline, driver.vkCreateComputePipelines,
                                          /*pipelineCache=*/nullptr, 1, &info));
  return Pipeline(std::move(pipeline));
}

absl::StatusOr<std::unique_ptr<Module>> LoadShaders(const Context& context, const Code& code) {
  const Description& device = context.description();
  PLIANT_RETURN_IF_ERROR(gpu::CheckArchitecture(code, kArchitecture));
  PLIANT_RETURN_IF_ERROR(gpu::CheckFeatures(code, device.name, device.feature_names));
  const auto modules = SplitShaders({code.object.data(), code.object.size()});
  std::vector<std::unique_ptr<Shader>> shaders;
  for (const std::string& name : code.functions) {
    const auto found = modules.find(name);
    if (found == modules.end())
      return gpu::CannotFind(name, absl::DataLossError("the code has no such shader"));
    shaders.push_back(std::make_unique<Shader>(context, name, found->second));
  }
  return std::make_unique<Shaders>(std::move(shaders));
}

}  // namespace pliant::ral::vulkan
