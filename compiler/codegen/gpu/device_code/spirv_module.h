// The words of a SPIR-V module for OpenCL: its sections, ids, types and constants.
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
#include "spirv/unified1/spirv.hpp"

namespace pliant::codegen::gpu {

class SpirvModule {
 public:
  using Id = uint32_t;
  using Words = std::vector<uint32_t>;
  // In the order that a module has them.
  enum Section { kCapabilities, kPreamble, kEntryPoints, kModes, kDecorations, kGlobals, kCode };

  SpirvModule();

  // A literal string's words.
  static Words Text(llvm::StringRef text);

  Id NewId() { return next_id_++; }
  void Add(Section section, spv::Op op, const Words& operands);
  void Need(spv::Capability capability);
  bool Needs(spv::Capability capability) const { return capabilities_.contains(capability); }
  // Makes Finish fail, since there is no translation of `what`. Returns an id to go on with.
  Id Refuse(const llvm::Value& what);

  // Equal types and constants have one id. LLVM's pointers become pointers to bytes.
  Id TypeOf(llvm::Type* type);
  Id PointerTo(llvm::Type* element, unsigned address_space);
  Id ConstantOf(const llvm::Constant& constant);
  // The variable that holds a built-in vector of the type `coordinates`.
  Id BuiltIn(spv::BuiltIn which, llvm::Type* coordinates);
  // The instruction set OpenCL.std
  Id library() const { return library_; }

  absl::StatusOr<std::string> Finish() const;

 private:
  Id DeclareType(spv::Op op, Words operands);
  Id DeclareConstant(spv::Op op, Id type, Words operands);
  Id Refuse(const llvm::Type& what);

  Id next_id_ = 1;
  Id library_;
  std::array<Words, kCode + 1> sections_;
  std::set<spv::Capability> capabilities_;
  std::map<std::pair<spv::Op, Words>, Id> declared_;
  std::map<spv::BuiltIn, Id> built_ins_;
  std::string refused_;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_SPIRV_MODULE_H_
