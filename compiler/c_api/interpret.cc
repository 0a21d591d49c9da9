// Implements PliantPrivateInterpret.
#include <algorithm>
#include <vector>

#include "compiler/c_api/for_python.h"
#include "compiler/kernels/front_end.h"
#include "compiler/reference/interpreter.h"
#include "runtime/c_api/boundary.h"
#include "shape_analysis/status.h"

PliantStatus* PliantPrivateInterpret(const char* ir, const PliantPrivateList* inputs,
                                     const PliantPrivateList* outputs) {
  using pliant::reference::Array;
  return pliant::c_api::Guard([&]() -> absl::Status {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    PLIANT_ASSIGN_OR_RETURN(auto module, pliant::kernels::ReadIr(context, ir));
    pliant::ir::ModelOp model = *module->getOps<pliant::ir::ModelOp>().begin();
    std::vector<Array> arrays;
    for (const mlir::Value input : model.getBody()->getArguments()) {
      const auto [data, bytes] = inputs[arrays.size()];
      const pliant::ir::DType dtype = pliant::ir::DTypeOf(input);
      arrays.emplace_back(dtype, std::vector<int64_t>(1, bytes / pliant::ir::ByteSize(dtype)),
                          llvm::StringRef(static_cast<const char*>(data), bytes).str());
    }
    PLIANT_ASSIGN_OR_RETURN(arrays, pliant::reference::Run(model, arrays));
    for (auto [i, array] : llvm::enumerate(arrays)) {
      if (array.bytes().size() == outputs[i].bytes)
        llvm::copy(array.bytes(), static_cast<char*>(outputs[i].data));
    }
    return absl::OkStatus();
  });
}
