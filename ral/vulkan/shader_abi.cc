#include "ral/vulkan/shader_abi.h"

#include <cstring>

#include "spirv/unified1/spirv.hpp"

namespace pliant::ral::vulkan {

// No instruction starts with the magic number, since its opcode is not assigned.
std::map<std::string, std::vector<uint32_t>> SplitShaders(std::string_view object) {
  constexpr size_t kHeaderWords = 5;
  constexpr size_t kWordsBeforeName = 3;
  std::vector<uint32_t> words(object.size() / sizeof(uint32_t));
  object.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint32_t));
  std::map<std::string, std::vector<uint32_t>> shaders;
  for (size_t start = 0, at = 0; start < words.size(); start = at) {
    if (words[start] != spv::MagicNumber || words.size() - start < kHeaderWords) return {};
    std::string name;
    for (at += kHeaderWords; at < words.size() && words[at] != spv::MagicNumber;) {
      const size_t length = words[at] >> spv::WordCountShift;
      if (length == 0 || length > words.size() - at) return {};
      if ((words[at] & spv::OpCodeMask) == spv::OpEntryPoint && length > kWordsBeforeName) {
        const auto* text = reinterpret_cast<const char*>(&words[at + kWordsBeforeName]);
        name.assign(text, strnlen(text, (length - kWordsBeforeName) * sizeof(uint32_t)));
      }
      at += length;
    }
    shaders[name].assign(words.data() + start, words.data() + at);
  }
  return shaders;
}

}  // namespace pliant::ral::vulkan
