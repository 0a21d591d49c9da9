// Precompiled for code that uses MLIR.
#ifndef PLIANT_CMAKE_PCH_MLIR_H_
#define PLIANT_CMAKE_PCH_MLIR_H_

#include "cmake/pch/base.h"
#include "ir/ops.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

#endif  // PLIANT_CMAKE_PCH_MLIR_H_
