// All that the schedules know about a CPU.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_TARGET_H_
#define PLIANT_COMPILER_CODEGEN_CPU_TARGET_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace pliant::codegen::cpu {

struct Target {
  const char* level;
  const char* architecture;
  const char* llvm_cpu;
  // What `llvm_cpu` implies and the CPU must have, separated by commas.
  const char* features;
  // Of f32, in one register.
  int lanes;
  // A matmul's register tile is this many rows of this many vectors.
  int tile_rows;
  int tile_vectors;
  bool has_scalef;

  int64_t tile_columns() const { return int64_t{tile_vectors} * lanes; }
};

// The most capable first.
absl::Span<const Target> Targets();

// An empty `level` means the best that this machine runs.
absl::StatusOr<const Target*> FindTarget(const std::string& level);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_TARGET_H_
