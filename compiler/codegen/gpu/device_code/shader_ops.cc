#include "compiler/codegen/gpu/device_code/shader_ops.h"

#include "llvm/ADT/StringExtras.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen::gpu {

namespace LLVM = mlir::LLVM;

mlir::Type MatrixType(Builder& b, MatrixUse use) {
  const mlir::Type element = use == MatrixUse::kSums ? b.F32() : b.F16();
  return LLVM::LLVMTargetExtType::get(element.getContext(), "spirv.CooperativeMatrixKHR", element,
                                      static_cast<unsigned>(use));
}

Value EmitShaderOp(Builder& b, const char* name, ValueRange operands, mlir::Type result) {
  llvm::SmallVector<llvm::StringRef> constraints(operands.size(), "r");
  if (result) constraints.insert(constraints.begin(), "=r");
  auto op = b.Create<LLVM::InlineAsmOp>(result, operands, name, llvm::join(constraints, ","),
                                        /*has_side_effects=*/true,
                                        /*is_align_stack=*/false, LLVM::TailCallKind::None,
                                        /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  return op.getRes();
}

}  // namespace pliant::codegen::gpu
