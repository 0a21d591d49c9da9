// Translates kernels from LLVM IR to PTX, with LLVM's back end.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_PTX_WRITER_H_
#define PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_PTX_WRITER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include "proto/model.pb.h"

namespace pliant::codegen::gpu {

// The least compute capability that runs the code.
inline constexpr const char* kPtxLevel = "sm_80";

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> CreatePtxMachine();

// Replaces `kernel` with an entry point that lacks the scratch parameter.
void MakePtxEntry(llvm::Function& kernel);

// Sets the object of `code`.
absl::Status WritePtx(llvm::Module& kernels, llvm::TargetMachine& machine, proto::Code& code);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_DEVICE_CODE_PTX_WRITER_H_
