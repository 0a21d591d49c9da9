#include "compiler/codegen/cpu/target.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

namespace pliant::codegen::cpu {
namespace {

// Each tile leaves registers for a row of the right operand and an element of the left.
constexpr Target kTargets[] = {
    {.level = "x86-64-v4",
     .architecture = "x86_64",
     .llvm_cpu = "x86-64-v4",
     .features = "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe,avx512f,avx512bw,avx512cd,avx512dq,avx512vl",
     .lanes = 16,
     .tile_rows = 6,
     .tile_vectors = 4,
     .has_scalef = true},
    {.level = "x86-64-v3",
     .architecture = "x86_64",
     .llvm_cpu = "x86-64-v3",
     .features = "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe",
     .lanes = 8,
     .tile_rows = 6,
     .tile_vectors = 2},
    {.level = "armv8-a",
     .architecture = "aarch64",
     .llvm_cpu = "generic",
     .features = "neon",
     .lanes = 4,
     .tile_rows = 5,
     .tile_vectors = 4},
};

bool RunsHere(const Target& target) {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  return llvm::Triple(llvm::sys::getProcessTriple()).getArchName() == target.architecture &&
         llvm::all_of(llvm::split(target.features, ','),
                      [&](llvm::StringRef feature) { return present.lookup(feature); });
}

}  // namespace

absl::Span<const Target> Targets() { return kTargets; }

absl::StatusOr<const Target*> FindTarget(const std::string& level) {
  for (const Target& target : kTargets) {
    if (level.empty() ? RunsHere(target) : level == target.level) return &target;
  }
  const std::string levels = absl::StrJoin(
      kTargets, ", ", [](std::string* out, const Target& target) { out->append(target.level); });
  return absl::InvalidArgumentError(
      absl::StrCat(level.empty() ? "this CPU has neither AVX2 nor NEON"
                                 : absl::StrCat("unknown CPU level '", level, "'"),
                   "; give --cpu one of ", levels));
}

}  // namespace pliant::codegen::cpu
