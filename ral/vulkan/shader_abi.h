// How a shader for Vulkan keeps the contract of ral/gpu_kernel_abi.h.
//
// The object is a SPIR-V module for each kernel, one after another. A driver would otherwise read
// them all to compile any one.
//
// A shader has no descriptors. Each parameter is 64 bits, and a pointer is a device address. The
// scratch is no parameter, but the shader's one array in workgroup memory. Subgroups may have any
// size from kLeastSubgroup.
#ifndef PLIANT_RAL_VULKAN_SHADER_ABI_H_
#define PLIANT_RAL_VULKAN_SHADER_ABI_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pliant::ral::vulkan {

inline constexpr const char* kArchitecture = "spirv-vulkan";
inline constexpr uint32_t kLeastSubgroup = 4;

// Every device has room for so many in its push constants.
inline constexpr uint32_t kPushedArguments = 16;

// How many of `count` are pushed. If that is not all, the address of the rest is pushed after them.
constexpr uint32_t DirectArguments(uint32_t count) {
  return count <= kPushedArguments ? count : kPushedArguments - 1;
}

// The specialisation constants, each of 32 bits. A shader declares those that it uses.
enum SpecId : uint32_t {
  kScratchWords,
  kShuffledThreads,  // Each subgroup has so many at least. It is at most a warp.
  kBlockThreads,
};

// The modules of an object, by the name of their entry point. Empty if it is not made of modules.
std::map<std::string, std::vector<uint32_t>> SplitShaders(std::string_view object);

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_SHADER_ABI_H_
