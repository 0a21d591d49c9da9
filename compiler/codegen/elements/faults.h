// Telling the runtime of bad data, through the PliantFault of ral/kernel_abi.h.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_FAULTS_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_FAULTS_H_

#include "compiler/codegen/elements/builder.h"

namespace pliant::codegen {

// Whether nothing has been reported to the record at `fault`.
mlir::Value HasNoFault(Builder& b, mlir::Value fault);

// Reports the first lane in which `bad` holds, if there is one and nothing was reported before.
void ReportFault(Builder& b, mlir::Value fault, mlir::Value bad, int64_t site, mlir::Value value,
                 mlir::Value limit);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_FAULTS_H_
