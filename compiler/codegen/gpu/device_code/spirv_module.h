// The words of a SPIR-V module: its sections, ids, types and constants.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_MODULE_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_MODULE_H_

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "llvm/IR/Constant.h"
#include "llvm/IR/DerivedTypes.h"
#include "spirv/unified1/spirv.hpp"

namespace pliant::codegen::gpu {

class SpirvModule {
 public:
  using Id = uint32_t;
  using Words = std::vector<uint32_t>;
  // In the order that a module has them.
  enum Section {
    kCapabilities,
    kExtensions,
    kPreamble,
    kEntryPoints,
    kModes,
    kDecorations,
    kGlobals,
    kCode
  };

  // The last has integers of 8 and 16 bits in words, as WidenNarrowIntegers leaves them.
  enum class Client { kOpenCl, kVulkan, kVulkanInWords };

  explicit SpirvModule(Client client);

  bool is_shader() const { return client_ != Client::kOpenCl; }

  // A literal string's words.
  static Words Text(llvm::StringRef text);

  Id NewId() { return next_id_++; }
  void Add(Section section, spv::Op op, const Words& operands);
  void Decorate(Id target, Words decoration);
  void Need(spv::Capability capability);
  void Need(spv::Capability capability, llvm::StringRef extension);
  bool Needs(spv::Capability capability) const { return capabilities_.contains(capability); }
  // Makes Finish fail, since there is no translation of `what`. Returns an id to go on with.
  Id Refuse(const llvm::Value& what);

  // Equal types and constants have one id. LLVM's pointers become pointers to bytes, or in a shader
  // integers.
  Id TypeOf(llvm::Type* type);
  Id DeclareType(spv::Op op, Words operands);
  Id PointerTo(llvm::Type* element, unsigned address_space);
  Id ConstantOf(const llvm::Constant& constant);
  // A specialisation constant of 32 bits.
  Id SpecConstant(uint32_t number, uint32_t otherwise);
  // The variable that holds a built-in value of that type.
  Id BuiltIn(spv::BuiltIn which, llvm::Type* type);
  // The instruction set OpenCL.std, or GLSL.std.450
  Id library() const { return library_; }

  // Call it once, last.
  absl::StatusOr<std::string> Finish();

 private:
  Id DeclareConstant(spv::Op op, Id type, Words operands);
  Id Refuse(const llvm::Type& what);
  Id MatrixTypeOf(const llvm::TargetExtType& type);

  Client client_;
  Id next_id_ = 1;
  Id library_;
  std::array<Words, kCode + 1> sections_;
  std::set<spv::Capability> capabilities_;
  std::map<std::pair<spv::Op, Words>, Id> declared_;
  std::map<spv::BuiltIn, Id> built_ins_;
  std::map<uint32_t, Id> spec_constants_;
  std::string refused_;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_MODULE_H_
