// All that the schedules know about a CPU.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_TARGET_H_
#define PLIANT_COMPILER_CODEGEN_CPU_TARGET_H_

#include <cstdint>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "llvm/ADT/StringRef.h"

namespace mlir {
class Operation;
}  // namespace mlir

namespace pliant::codegen::cpu {

struct Target {
  const char* level;
  const char* architecture;
  const char* llvm_cpu;
  // What the CPU must have, separated by commas: what `llvm_cpu` implies, and any extensions.
  std::string features;
  // Of f32, in one register.
  int lanes;
  // A matmul's register tile is this many rows of this many vectors.
  int tile_rows;
  int tile_vectors;
  bool has_scalef;
  const Target* extends = nullptr;
  // For running a level's code on a CPU that lacks it: replaces instructions in a module of
  // kernels, and returns the level to compile that for.
  const Target* (*stand_in)(mlir::Operation* module) = nullptr;

  bool RunsHere() const;
  // `feature` is in LLVM's spelling.
  bool Has(llvm::StringRef feature) const;
  bool multiplies_bf16() const { return Has("avx512bf16") || Has("bf16"); }
  // The level without its extensions, which only matmuls in a lower precision use.
  const Target& base() const { return extends != nullptr ? *extends : *this; }
  int64_t tile_columns() const { return int64_t{tile_vectors} * lanes; }
};

// The most capable first.
absl::Span<const Target> Targets();

// The least level with the base of `target` that has all of `extensions`.
const Target& LeastLevelWith(const Target& target, const std::set<std::string>& extensions);

// An empty `level` means the best that this machine runs.
absl::StatusOr<const Target*> FindTarget(const std::string& level);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_TARGET_H_
