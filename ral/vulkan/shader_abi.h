// How a shader for Vulkan keeps the contract of ral/gpu_kernel_abi.h.
//
// The object is SPIR-V modules of one kernel each, one after another. A driver would otherwise read
// them all to compile any one. A kernel may come in several forms, the most demanding first.
//
// A shader has no descriptors. Each parameter is 64 bits, and a pointer is a device address. The
// scratch is no parameter, but the shader's one array in workgroup memory. Subgroups may have any
// size from kLeastSubgroup.
#ifndef PLIANT_RAL_VULKAN_SHADER_ABI_H_
#define PLIANT_RAL_VULKAN_SHADER_ABI_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ral/gpu_kernel_abi.h"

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
  // The sizes of a product of cooperative matrices, each of which is 8, 16 or 32. The operands are
  // f16, and each thread of a subgroup has kMatrixSumsForThread of the f32 sums.
  kMatrixRows,
  kMatrixColumns,
  kMatrixDepth,
  kSpecIds,
};
static_assert(kShuffledThreads == PLIANT_GPU_SHUFFLED_THREADS_ID);
inline constexpr uint32_t kMatrixSumsForThread = 8;
inline constexpr uint32_t kUsualMatrixSize = 16;  // The default of those three

// What a device may lack, as bits. A module's capabilities say which it needs.
enum Option : uint32_t {
  kBytes = 1,        // Integers of 8 bits, in registers and in memory
  kShorts = 2,       // Likewise of 16
  kExactHalves = 4,  // Conversions to and from f16 that round to nearest, and keep denormals
  kMatrices = 8,
  kDotProducts = 16,  // Of four bytes
};

// A kernel that needs one of the last two in every form has a guard on these, which are 1 or 0.
inline constexpr const char* kMatricesAbility = "device_matrices";
inline constexpr const char* kDotProductsAbility = "device_dot_products";

struct Form {
  std::vector<uint32_t> words;
  uint32_t options = 0;
  bool has_subgroups = false;  // It needs each of them full.
};

// The modules of an object, by the name of their entry point. Empty if it is not made of modules.
std::map<std::string, std::vector<Form>> SplitShaders(std::string_view object);

// The first that needs only `options`, or null.
const Form* FirstWithin(std::span<const Form> forms, uint32_t options);

// The widths of the floats that a device can give each mode of arithmetic.
struct FloatModes {
  std::vector<uint32_t> preserved;  // They keep their denormals.
  std::vector<uint32_t> rounded;    // To nearest, which only a form with kExactHalves asks for
};

// A module must not ask for a mode that the device lacks, so the runtime adds them.
std::vector<uint32_t> WithFloatModes(const Form& form, const FloatModes& modes);

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_SHADER_ABI_H_
