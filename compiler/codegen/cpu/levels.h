// The CPU targets: one for each level of each architecture, with and without extensions.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_LEVELS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_LEVELS_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/codegen/target.h"

namespace pliant::codegen::cpu {

// Its `features` are what `llvm_cpu` implies, and any extensions.
struct Level : Target {
  const char* llvm_cpu = nullptr;
  const Level* extends = nullptr;
  // For running a level's code on a CPU that lacks it: replaces instructions in a module of
  // kernels, and returns the level to compile that for.
  const Level* (*stand_in)(mlir::Operation* module) = nullptr;

  bool RunsHere() const;
  // The level without its extensions, which only matmuls in a lower precision use.
  const Level& base() const { return extends != nullptr ? *extends : *this; }
};

// The most capable first.
absl::Span<const Level> Levels();

// The least level with the base of `level` that has all of `extensions`.
const Level* LeastLevelWith(const Level* level, const std::set<std::string>& extensions);

// An empty `name` means the best that this machine runs.
absl::StatusOr<const Level*> FindLevel(const std::string& name);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_LEVELS_H_
