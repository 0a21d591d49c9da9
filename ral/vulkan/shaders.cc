#include "ral/vulkan/shaders.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

constexpr uint32_t kLeastScratchBytes = 4096;
constexpr uint32_t kWidestSubgroup = 128;
constexpr uint32_t kWordBytes = sizeof(uint32_t);

class Shaders final : public Module {
 public:
  explicit Shaders(std::vector<std::unique_ptr<Shader>> shaders) : shaders_(std::move(shaders)) {}

  Function function(size_t index) const override { return {shaders_[index].get()}; }

 private:
  std::vector<std::unique_ptr<Shader>> shaders_;
};

}  // namespace

Shader::Shader(const Context& context, std::string name, const Form* form,
               std::shared_ptr<const CodeCache> cache)
    : context_(context), name_(std::move(name)), cache_(std::move(cache)) {
  if (form == nullptr) return;
  words_ = WithFloatModes(*form, context.description().float_modes);
  has_subgroups_ = form->has_subgroups;
  has_matrices_ = (form->options & kMatrices) != 0;
}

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

// Each pipeline has a cache of its own, which is stored at once. A process may never end cleanly.
absl::StatusOr<Pipeline> Shader::Compile(uint32_t block_threads, uint32_t scratch_bytes) const {
  if (words_.empty())
    return absl::FailedPreconditionError("it needs a feature that the device lacks");
  const Driver& driver = context_.driver();
  const Description& device = context_.description();
  const std::array<uint32_t, kSpecIds> values = {
      scratch_bytes / kWordBytes,
      std::min<uint32_t>(device.least_subgroup, PLIANT_GPU_WARP_THREADS),
      block_threads,
      device.matrix.rows,
      device.matrix.columns,
      device.matrix.depth};
  std::array<VkSpecializationMapEntry, kSpecIds> entries;
  for (uint32_t id = 0; id < kSpecIds; ++id) entries[id] = {id, id * kWordBytes, kWordBytes};
  const VkSpecializationInfo constants = {kSpecIds, entries.data(), sizeof values, values.data()};
  const bool fills_subgroups =
      has_matrices_ || (has_subgroups_ && device.features.sizes.computeFullSubgroups &&
                        block_threads % kWidestSubgroup == 0);
  if (cache_ == nullptr) return CompileWith(constants, fills_subgroups, nullptr);

  const std::string maker = absl::StrCat(device.compiler, " with ", absl::StrJoin(values, ","));
  const CodeCache::Key key = {
      maker, {reinterpret_cast<const char*>(words_.data()), words_.size() * kWordBytes}};
  const std::string found = cache_->Find(key).value_or("");
  const VkPipelineCacheCreateInfo start = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                           .initialDataSize = found.size(),
                                           .pInitialData = found.data()};
  PLIANT_ASSIGN_OR_RETURN(
      const Owned<VkPipelineCache> cache,
      context_.Create(driver.vkDestroyPipelineCache, driver.vkCreatePipelineCache, &start));
  PLIANT_ASSIGN_OR_RETURN(Pipeline pipeline, CompileWith(constants, fills_subgroups, cache.get()));
  size_t bytes = 0;
  const auto read = [&](char* to) {
    return driver.vkGetPipelineCacheData(context_.device(), cache.get(), &bytes, to) == VK_SUCCESS;
  };
  if (found.empty() && read(nullptr)) {
    std::string image(bytes, '\0');
    if (read(image.data())) cache_->Store(key, {image.data(), bytes});
  }
  return pipeline;
}

absl::StatusOr<Pipeline> Shader::CompileWith(const VkSpecializationInfo& constants,
                                             bool fills_subgroups, VkPipelineCache cache) const {
  const Driver& driver = context_.driver();
  const VkShaderModuleCreateInfo source = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = words_.size() * kWordBytes,
                                           .pCode = words_.data()};
  PLIANT_ASSIGN_OR_RETURN(
      const Owned<VkShaderModule> module,
      context_.Create(driver.vkDestroyShaderModule, driver.vkCreateShaderModule, &source));
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = context_.description().matrix.subgroup_to_require};
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = name_.c_str(),
                .pSpecializationInfo = &constants},
      .layout = context_.layout()};
  if (fills_subgroups)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  if (has_matrices_ && subgroup.requiredSubgroupSize != 0) info.stage.pNext = &subgroup;
  PLIANT_ASSIGN_OR_RETURN(
      Owned<VkPipeline> pipeline,
      context_.Create(driver.vkDestroyPipeline, driver.vkCreateComputePipelines, cache, 1, &info));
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
    shaders.push_back(std::make_unique<Shader>(
        context, name, FirstWithin(found->second, device.options), code.cache));
  }
  return std::make_unique<Shaders>(std::move(shaders));
}

}  // namespace pliant::ral::vulkan
