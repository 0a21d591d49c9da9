#include "ral/vulkan/shader_abi.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "spirv/unified1/spirv.hpp"

namespace pliant::ral::vulkan {
namespace {

constexpr size_t kHeaderWords = 5;

uint32_t OptionOf(uint32_t capability) {
  switch (capability) {
    case spv::CapabilityInt8:
    case spv::CapabilityStorageBuffer8BitAccess:
      return kBytes;
    case spv::CapabilityInt16:
    case spv::CapabilityStorageBuffer16BitAccess:
      return kShorts;
    case spv::CapabilityRoundingModeRTE:
      return kExactHalves;
    case spv::CapabilityCooperativeMatrixKHR:
      return kMatrices;
    case spv::CapabilityDotProduct:
      return kDotProducts;
    default:
      return 0;
  }
}

}  // namespace

// No instruction starts with the magic number, since its opcode is not assigned.
std::map<std::string, std::vector<Form>> SplitShaders(std::string_view object) {
  constexpr size_t kWordsBeforeName = 3;
  std::vector<uint32_t> words(object.size() / sizeof(uint32_t));
  object.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint32_t));
  std::map<std::string, std::vector<Form>> shaders;
  for (size_t start = 0, at = 0; start < words.size(); start = at) {
    if (words[start] != spv::MagicNumber || words.size() - start < kHeaderWords) return {};
    std::string name;
    Form form;
    for (at += kHeaderWords; at < words.size() && words[at] != spv::MagicNumber;) {
      const size_t length = words[at] >> spv::WordCountShift;
      const uint32_t op = words[at] & spv::OpCodeMask;
      if (length == 0 || length > words.size() - at) return {};
      if (op == spv::OpCapability) {
        form.options |= OptionOf(words[at + length - 1]);
        form.has_subgroups |= words[at + length - 1] == spv::CapabilityGroupNonUniform;
      }
      if (op == spv::OpEntryPoint && length > kWordsBeforeName) {
        const auto* text = reinterpret_cast<const char*>(&words[at + kWordsBeforeName]);
        name.assign(text, strnlen(text, (length - kWordsBeforeName) * sizeof(uint32_t)));
      }
      at += length;
    }
    form.words.assign(words.data() + start, words.data() + at);
    shaders[name].push_back(std::move(form));
  }
  return shaders;
}

const Form* FirstWithin(std::span<const Form> forms, uint32_t options) {
  const auto found =
      std::ranges::find_if(forms, [=](const Form& form) { return (form.options & ~options) == 0; });
  return found == forms.end() ? nullptr : &*found;
}

std::vector<uint32_t> WithFloatModes(const Form& form, const FloatModes& modes) {
  const std::vector<uint32_t>& old = form.words;
  std::vector<uint32_t> words(old.data(), old.data() + kHeaderWords);
  if (!modes.preserved.empty())
    words.insert(words.end(),
                 {2 << spv::WordCountShift | spv::OpCapability, spv::CapabilityDenormPreserve});
  for (size_t at = kHeaderWords, length = 0; at < old.size(); at += length) {
    length = old[at] >> spv::WordCountShift;
    words.insert(words.end(), &old[at], &old[at] + length);
    if ((old[at] & spv::OpCodeMask) != spv::OpEntryPoint || length < 3) continue;
    const auto add = [&](spv::ExecutionMode mode, uint32_t width) {
      words.insert(words.end(),
                   {4 << spv::WordCountShift | spv::OpExecutionMode, old[at + 2], mode, width});
    };
    for (const uint32_t width : modes.preserved) add(spv::ExecutionModeDenormPreserve, width);
    if ((form.options & kExactHalves) == 0) continue;
    for (const uint32_t width : modes.rounded) add(spv::ExecutionModeRoundingModeRTE, width);
  }
  return words;
}

}  // namespace pliant::ral::vulkan
