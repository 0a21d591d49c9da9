#include "compiler/codegen/gpu/device_code/spirv_module.h"

#include "absl/strings/str_cat.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/llvm_module.h"
#include "llvm/IR/Constants.h"
#include "ral/vulkan/shader_abi.h"

namespace pliant::codegen::gpu {
namespace {

using Id = SpirvModule::Id;

constexpr uint32_t kOpenClVersion = 0x00010300;  // The first with shuffles
constexpr uint32_t kVulkanVersion = 0x00010500;  // That of Vulkan 1.2

}  // namespace

SpirvModule::SpirvModule(Client client) : client_(client), library_(NewId()) {
  Need(is_shader() ? spv::CapabilityShader : spv::CapabilityKernel);
  Need(is_shader() ? spv::CapabilityPhysicalStorageBufferAddresses : spv::CapabilityAddresses);
  Words import = Text(is_shader() ? "GLSL.std.450" : "OpenCL.std");
  import.insert(import.begin(), library_);
  Add(kPreamble, spv::OpExtInstImport, import);
}

SpirvModule::Words SpirvModule::Text(llvm::StringRef text) {
  Words words(text.size() / sizeof(uint32_t) + 1);
  llvm::copy(text, reinterpret_cast<char*>(words.data()));
  return words;
}

void SpirvModule::Add(Section section, spv::Op op, const Words& operands) {
  sections_[section].push_back((operands.size() + 1) << spv::WordCountShift | op);
  llvm::append_range(sections_[section], operands);
}

void SpirvModule::Decorate(Id target, Words decoration) {
  decoration.insert(decoration.begin(), target);
  Add(kDecorations, spv::OpDecorate, decoration);
}

void SpirvModule::Need(spv::Capability capability) {
  if (capabilities_.insert(capability).second) Add(kCapabilities, spv::OpCapability, {capability});
}

void SpirvModule::Need(spv::Capability capability, llvm::StringRef extension) {
  if (!Needs(capability)) Add(kExtensions, spv::OpExtension, Text(extension));
  Need(capability);
}

Id SpirvModule::Refuse(const llvm::Value& what) {
  if (refused_.empty()) llvm::raw_string_ostream(refused_) << what;
  return NewId();
}

Id SpirvModule::Refuse(const llvm::Type& what) {
  if (refused_.empty()) llvm::raw_string_ostream(refused_) << "the type " << what;
  return NewId();
}

Id SpirvModule::DeclareType(spv::Op op, Words operands) {
  Id& id = declared_[{op, operands}];
  if (id != 0) return id;
  id = NewId();
  operands.insert(operands.begin(), id);
  Add(kGlobals, op, operands);
  return id;
}

Id SpirvModule::DeclareConstant(spv::Op op, Id type, Words operands) {
  operands.insert(operands.begin(), type);
  Id& id = declared_[{op, operands}];
  if (id != 0) return id;
  id = NewId();
  operands.insert(operands.begin() + 1, id);
  Add(kGlobals, op, operands);
  return id;
}

Id SpirvModule::TypeOf(llvm::Type* type) {
  if (type->isVoidTy()) return DeclareType(spv::OpTypeVoid, {});
  if (type->isIntegerTy(1)) return DeclareType(spv::OpTypeBool, {});
  if (type->isPointerTy()) {
    const unsigned space = type->getPointerAddressSpace();
    if (!is_shader()) return PointerTo(llvm::Type::getInt8Ty(type->getContext()), space);
    return TypeOf(llvm::Type::getIntNTy(type->getContext(), space == kSharedMemory ? 32 : 64));
  }
  if (auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) {
    if (vector->getNumElements() > 4) Need(spv::CapabilityVector16);
    return DeclareType(spv::OpTypeVector,
                       {TypeOf(vector->getElementType()), vector->getNumElements()});
  }
  if (type->isFunctionTy()) {
    Words parts;
    for (llvm::Type* part : type->subtypes()) parts.push_back(TypeOf(part));
    return DeclareType(spv::OpTypeFunction, parts);
  }
  if (const auto* matrix = llvm::dyn_cast<llvm::TargetExtType>(type)) return MatrixTypeOf(*matrix);
  uint32_t bits = type->getScalarSizeInBits();
  if (type->isDoubleTy()) Need(spv::CapabilityFloat64);
  if (type->isHalfTy()) Need(spv::CapabilityFloat16);
  if (type->isHalfTy() || type->isFloatTy() || type->isDoubleTy())
    return DeclareType(spv::OpTypeFloat, {bits});
  if (!type->isIntegerTy() || !llvm::is_contained({8U, 16U, 32U, 64U}, bits)) return Refuse(*type);
  if (client_ == Client::kVulkanInWords) bits = std::max(bits, 32U);
  if (bits == 8) Need(spv::CapabilityInt8);
  if (bits == 16) Need(spv::CapabilityInt16);
  if (bits == 64) Need(spv::CapabilityInt64);
  return DeclareType(spv::OpTypeInt, {bits, /*is signed*/ 0});
}

Id SpirvModule::MatrixTypeOf(const llvm::TargetExtType& type) {
  namespace shader = ral::vulkan;
  Need(spv::CapabilityCooperativeMatrixKHR, "SPV_KHR_cooperative_matrix");
  const auto word = [&](uint32_t number) {
    return ConstantOf(*llvm::ConstantInt::get(llvm::Type::getInt32Ty(type.getContext()), number));
  };
  const uint32_t use = type.getIntParameter(0);
  const uint32_t rows =
      use == spv::CooperativeMatrixUseMatrixBKHR ? shader::kMatrixDepth : shader::kMatrixRows;
  const uint32_t columns =
      use == spv::CooperativeMatrixUseMatrixAKHR ? shader::kMatrixDepth : shader::kMatrixColumns;
  return DeclareType(spv::OpTypeCooperativeMatrixKHR,
                     {TypeOf(type.getTypeParameter(0)), word(spv::ScopeSubgroup),
                      SpecConstant(rows, shader::kUsualMatrixSize),
                      SpecConstant(columns, shader::kUsualMatrixSize), word(use)});
}

Id SpirvModule::SpecConstant(uint32_t number, uint32_t otherwise) {
  Id& id = spec_constants_[number];
  if (id != 0) return id;
  const Id type = DeclareType(spv::OpTypeInt, {32, /*is signed*/ 0});
  id = NewId();
  Add(kGlobals, spv::OpSpecConstant, {type, id, otherwise});
  Decorate(id, {spv::DecorationSpecId, number});
  return id;
}

Id SpirvModule::PointerTo(llvm::Type* element, unsigned address_space) {
  if (address_space != kGlobalMemory && address_space != kSharedMemory) {
    return Refuse(*llvm::PointerType::get(element->getContext(), address_space));
  }
  const spv::StorageClass storage =
      address_space == kGlobalMemory ? spv::StorageClassCrossWorkgroup : spv::StorageClassWorkgroup;
  return DeclareType(spv::OpTypePointer, {storage, TypeOf(element)});
}

Id SpirvModule::ConstantOf(const llvm::Constant& constant) {
  const Id type = TypeOf(constant.getType());
  // In words, the upper bits of a narrow integer must be 0 whatever the others are.
  if (llvm::isa<llvm::UndefValue>(constant))
    return DeclareConstant(client_ == Client::kVulkanInWords ? spv::OpConstantNull : spv::OpUndef,
                           type, {});
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(constant.getType())) {
    Words lanes;
    for (unsigned lane = 0; lane < vector->getNumElements(); ++lane) {
      lanes.push_back(ConstantOf(*constant.getAggregateElement(lane)));
    }
    return DeclareConstant(spv::OpConstantComposite, type, lanes);
  }
  llvm::APInt bits;
  if (const auto* real = llvm::dyn_cast<llvm::ConstantFP>(&constant)) {
    bits = real->getValue().bitcastToAPInt();
  } else if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(&constant)) {
    bits = integer->getValue();
  } else {
    return Refuse(constant);
  }
  if (bits.getBitWidth() == 1) {
    return DeclareConstant(bits.isZero() ? spv::OpConstantFalse : spv::OpConstantTrue, type, {});
  }
  Words words = {llvm::Lo_32(bits.getZExtValue())};
  if (bits.getBitWidth() > 32) words.push_back(llvm::Hi_32(bits.getZExtValue()));
  return DeclareConstant(spv::OpConstant, type, words);
}

Id SpirvModule::BuiltIn(spv::BuiltIn which, llvm::Type* type) {
  Id& id = built_ins_[which];
  if (id != 0) return id;
  const Id pointer = DeclareType(spv::OpTypePointer, {spv::StorageClassInput, TypeOf(type)});
  id = NewId();
  Add(kGlobals, spv::OpVariable, {pointer, id, spv::StorageClassInput});
  Decorate(id, {spv::DecorationBuiltIn, which});
  if (!is_shader()) Decorate(id, {spv::DecorationConstant});
  return id;
}

absl::StatusOr<std::string> SpirvModule::Finish() {
  if (!refused_.empty()) return CompilerBug(absl::StrCat("there is no SPIR-V for ", refused_));
  const spv::MemoryModel of_shader =
      Needs(spv::CapabilityVulkanMemoryModel) ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450;
  Add(kPreamble, spv::OpMemoryModel,
      is_shader() ? Words{spv::AddressingModelPhysicalStorageBuffer64, of_shader}
                  : Words{spv::AddressingModelPhysical64, spv::MemoryModelOpenCL});
  Words words = {spv::MagicNumber, is_shader() ? kVulkanVersion : kOpenClVersion, /*generator*/ 0,
                 next_id_, /*reserved*/ 0};
  for (const Words& section : sections_) llvm::append_range(words, section);
  return std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t));
}

}  // namespace pliant::codegen::gpu
