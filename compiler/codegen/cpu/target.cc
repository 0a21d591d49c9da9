#include "compiler/codegen/cpu/target.h"

#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "llvm/ADT/StringExtras.h"
#include "ral/cpu/host.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::cpu {
namespace {

class Levels {
 public:
  // Each tile leaves registers for a row of the right operand and an element of the left.
  Levels() {
    Add({.level = "x86-64-v4",
         .architecture = "x86_64",
         .llvm_cpu = "x86-64-v4",
         .features =
             "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe,avx512f,avx512bw,avx512cd,avx512dq,avx512vl",
         .lanes = 16,
         .tile_rows = 6,
         .tile_vectors = 4,
         .has_scalef = true},
        {{"x86-64-v4+amx", "avx512vnni,avx512bf16,amx-tile,amx-int8,amx-bf16"},
         {"x86-64-v4+bf16", "avx512vnni,avx512bf16"},
         {"x86-64-v4+vnni", "avx512vnni"}});
    Add({.level = "x86-64-v3",
         .architecture = "x86_64",
         .llvm_cpu = "x86-64-v3",
         .features = "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe",
         .lanes = 8,
         .tile_rows = 6,
         .tile_vectors = 2},
        {{"x86-64-v3+vnni", "avxvnni"}});
    Add({.level = "armv8-a",
         .architecture = "aarch64",
         .llvm_cpu = "generic",
         .features = "neon",
         .lanes = 4,
         .tile_rows = 5,
         .tile_vectors = 4},
        {{"armv8-a+i8mm", "dotprod,i8mm,bf16"}, {"armv8-a+dotprod", "dotprod"}});
  }

  absl::Span<const Target> all() const { return {targets_.data(), count_}; }

 private:
  struct Extension {
    const char* level;
    const char* features;
  };

  void Add(const Target& base, std::initializer_list<Extension> extensions) {
    const Target* placed = &(targets_.at(count_ + extensions.size()) = base);
    for (const Extension& extension : extensions) {
      Target& target = targets_[count_++] = base;
      target.level = extension.level;
      absl::StrAppend(&target.features, ",", extension.features);
      target.extends = placed;
    }
    ++count_;
  }

  std::array<Target, 9> targets_ = {};
  size_t count_ = 0;
};

}  // namespace

bool Target::RunsHere() const {
  const std::vector<std::string> names = absl::StrSplit(features, ',');
  return ral::cpu::CheckHostSupports(architecture, names).ok();
}

bool Target::Has(llvm::StringRef feature) const {
  return llvm::is_contained(llvm::split(features, ','), feature);
}

absl::Span<const Target> Targets() {
  static const auto* const kLevels = new Levels;
  return kLevels->all();
}

const Target& LeastLevelWith(const Target& target, const std::set<std::string>& extensions) {
  for (const Target& level : llvm::reverse(Targets())) {
    const auto has = [&](const std::string& feature) { return level.Has(feature); };
    if (&level.base() == &target.base() && llvm::all_of(extensions, has)) return level;
  }
  PLIANT_BUG("instructions that no level has");
}

absl::StatusOr<const Target*> FindTarget(const std::string& level) {
  for (const Target& target : Targets()) {
    if (level.empty() ? target.RunsHere() : level == target.level) return &target;
  }
  const std::string levels = absl::StrJoin(
      Targets(), ", ", [](std::string* out, const Target& target) { out->append(target.level); });
  return absl::InvalidArgumentError(
      absl::StrCat(level.empty() ? "this CPU has neither AVX2 nor NEON"
                                 : absl::StrCat("unknown CPU level '", level, "'"),
                   "; give --cpu one of ", levels));
}

}  // namespace pliant::codegen::cpu
