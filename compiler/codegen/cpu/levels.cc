#include "compiler/codegen/cpu/levels.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/codegen/cpu/matmul/instructions.h"
#include "ral/cpu/host.h"
#include "ral/kernel_abi.h"

namespace pliant::codegen::cpu {
namespace {

struct Family {
  const char* name;
  const char* architecture;
  const char* llvm_cpu;
  const char* features;
  // Each tile leaves registers for a row of the right operand and an element of the left.
  int lanes, tile_rows, tile_vectors;
  // The suffix and the further features of each level that extends it.
  std::vector<std::pair<const char*, const char*>> extensions;
};

Level LevelOf(const Family& family, const std::string& suffix, const std::string& more) {
  Level level = {{.name = "cpu",
                  .level = family.name + suffix,
                  .architecture = family.architecture,
                  .features = family.features + more,
                  .abi_version = PLIANT_KERNEL_ABI_VERSION,
                  .memory = {.is_the_hosts = true},
                  .lanes = family.lanes,
                  .has_vector_registers = true,
                  .has_c_library = true,
                  .tile_rows = family.tile_rows,
                  .tile_vectors = family.tile_vectors,
                  .library = {proto::LibraryCall::kArgSort, proto::LibraryCall::kTruePositions,
                              proto::LibraryCall::kScatter, proto::LibraryCall::kAppend}},
                 family.llvm_cpu};
  level.instructions = InstructionsOf(level);
  return level;
}

std::vector<Level> AllLevels() {
  const Family families[] = {
      {"x86-64-v4",
       "x86_64",
       "x86-64-v4",
       "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe,avx512f,avx512bw,avx512cd,avx512dq,avx512vl",
       16,
       6,
       4,
       {{"+amx", ",avx512vnni,avx512bf16,amx-tile,amx-int8,amx-bf16"},
        {"+bf16", ",avx512vnni,avx512bf16"},
        {"+vnni", ",avx512vnni"}}},
      {"x86-64-v3",
       "x86_64",
       "x86-64-v3",
       "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe",
       8,
       6,
       2,
       {{"+vnni", ",avxvnni"}}},
      {"armv8-a",
       "aarch64",
       "generic",
       "neon",
       4,
       5,
       4,
       {{"+i8mm", ",dotprod,i8mm,bf16"}, {"+dotprod", ",dotprod"}}}};
  std::vector<Level> levels;
  for (const Family& family : families) {
    for (auto [suffix, more] : family.extensions) levels.push_back(LevelOf(family, suffix, more));
    levels.push_back(LevelOf(family, "", ""));
  }
  // Each family ends with its base.
  const Level* base = nullptr;
  for (Level& level : llvm::reverse(levels)) {
    if (absl::StrContains(level.level, "+")) {
      level.extends = base;
    } else {
      base = &level;
    }
  }
  return levels;
}

}  // namespace

bool Level::RunsHere() const {
  const std::vector<std::string> names = absl::StrSplit(features, ',');
  return ral::cpu::CheckHostSupports(architecture, names).ok();
}

absl::Span<const Level> Levels() {
  static const auto* const kLevels = new std::vector<Level>(AllLevels());
  return *kLevels;
}

const Level* LeastLevelWith(const Level* level, const std::set<std::string>& extensions) {
  for (const Level& less : llvm::reverse(Levels())) {
    const auto has = [&](const std::string& feature) { return less.Has(feature); };
    if (&less.base() == &level->base() && llvm::all_of(extensions, has)) return &less;
  }
  return level;
}

absl::StatusOr<const Level*> FindLevel(const std::string& name) {
  for (const Level& level : Levels()) {
    if (name.empty() ? level.RunsHere() : name == level.level) return &level;
  }
  const std::string levels = absl::StrJoin(
      Levels(), ", ", [](std::string* out, const Level& level) { out->append(level.level); });
  return absl::InvalidArgumentError(
      absl::StrCat(name.empty() ? "this CPU has neither AVX2 nor NEON"
                                : absl::StrCat("unknown CPU level '", name, "'"),
                   "; give --cpu one of ", levels));
}

}  // namespace pliant::codegen::cpu
