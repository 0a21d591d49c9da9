// The part of writing a kernel as SPIR-V that is the same for OpenCL and for Vulkan.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_KERNEL_WRITER_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_KERNEL_WRITER_H_

#include <set>

#include "compiler/codegen/gpu/device_code/spirv_module.h"
#include "llvm/IR/InstVisitor.h"

namespace pliant::codegen::gpu {

// What MLIR lowers the ops of the `gpu` dialect to.
inline constexpr const char* kBlockNumber = "_Z12get_group_idj";
inline constexpr const char* kThreadNumber = "_Z12get_local_idj";
inline constexpr const char* kShuffledThreads = "_Z18get_sub_group_size";
inline constexpr const char* kBarrier = "_Z7barrierj";
inline constexpr const char* kShuffle = "_Z21sub_group_shuffle_xorij";

class KernelWriter : public llvm::InstVisitor<KernelWriter> {
 public:
  using Id = SpirvModule::Id;
  using Words = SpirvModule::Words;

  KernelWriter(SpirvModule& module, llvm::Function& kernel)
      : module_(module), kernel_(kernel), word_(llvm::Type::getInt32Ty(kernel.getContext())) {}
  virtual ~KernelWriter() = default;

  void Write();

  void visitInstruction(llvm::Instruction& instruction);
  void visitCmpInst(llvm::CmpInst& compare);
  void visitPHINode(llvm::PHINode& phi);
  void visitBranchInst(llvm::BranchInst& branch);
  void visitReturnInst(llvm::ReturnInst& /*unused*/) { Emit(spv::OpReturn, {}); }
  virtual void visitGetElementPtrInst(llvm::GetElementPtrInst& address) = 0;
  void visitLoadInst(llvm::LoadInst& load);
  void visitStoreInst(llvm::StoreInst& store);
  void visitAtomicRMWInst(llvm::AtomicRMWInst& atomic);
  void visitCallInst(llvm::CallInst& call);

 protected:
  // Emits the function's start, its arguments and the label of its first block.
  virtual void Open() = 0;
  virtual void BeforeBranch(const llvm::BranchInst& /*branch*/) {}
  // `pointer`, as one to `element`.
  virtual Id Typed(const llvm::Value* pointer, llvm::Type* element) = 0;
  // The operands that follow those of a load or a store.
  virtual Words MemoryOperands(const llvm::Value* pointer, llvm::Align alignment, bool stores);
  // Of kBlockNumber or kThreadNumber.
  virtual void DefinePosition(const llvm::CallInst& call, llvm::StringRef function) = 0;
  virtual void DefineOwnOp(llvm::CallInst& call, llvm::StringRef /*name*/) { module_.Refuse(call); }
  virtual void SetModes() = 0;

  bool Calls(const char* function) const;
  Id IdOf(const llvm::Value* value);
  Words IdsOf(llvm::User::op_range values);
  Id Word(uint32_t number) { return IdOf(llvm::ConstantInt::get(word_, number)); }
  void Emit(spv::Op op, const Words& operands) { module_.Add(SpirvModule::kCode, op, operands); }
  Id Compute(Id type, spv::Op op, Words operands);
  void Define(const llvm::Value& value, spv::Op op, Words operands);
  Id LoadBuiltIn(spv::BuiltIn which, llvm::Type* type);
  void SetMode(spv::ExecutionMode mode, Words operands = {});

  SpirvModule& module_;
  llvm::Function& kernel_;
  llvm::IntegerType* word_;
  std::set<Id> variables_;  // The global ones that the kernel uses

 private:
  void DefineBy(std::optional<uint32_t> op, llvm::Instruction& instruction);

  llvm::DenseMap<const llvm::Value*, Id> ids_;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_KERNEL_WRITER_H_
