#include "compiler/codegen/versions.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace pliant::codegen {
namespace {

using shape::ConstraintGraph;
using shape::Expr;

// Null conditions hold. The result is 0 or 1 if the facts decide it.
Expr AllOf(llvm::ArrayRef<Expr> conditions, const ConstraintGraph& facts) {
  Expr all = facts.context().Constant(1);
  for (Expr condition : conditions) {
    if (!condition || facts.Proves(condition)) continue;
    if (facts.Refutes(condition)) return facts.context().Constant(0);
    all = shape::And(all, facts.Simplify(condition));
  }
  return all;
}

// Adds to `variant`'s guard those of `conditions` that can hold with it. Returns whether any did.
bool Grant(const shape::Dims& conditions, const char* name, ConstraintGraph& facts,
           Variant& variant) {
  bool granted = false;
  for (Expr condition : conditions) {
    const absl::StatusOr<Expr> test = facts.Require(condition, name);
    if (!test.ok() || test->Is(1)) continue;
    variant.guard = shape::And(variant.guard, *test);
    granted = true;
  }
  if (granted) variant.name += std::string(", ") + name;
  return granted;
}

class VersionList {
 public:
  VersionList(const Kernel& kernel, bool specialize, KernelModule& module)
      : kernel_(kernel),
        facts_(kernel.indexing.facts()),
        specialize_(specialize),
        module_(module) {}

  absl::StatusOr<std::vector<Version>> From(llvm::ArrayRef<Schedule> schedules) && {
    for (const Schedule& schedule : schedules) {
      Offer offer = schedule(kernel_);
      failure_.Update(offer.refusal);
      size_t count = versions_.size();  // Before the latest variant that is no substitute
      for (Variant& variant : offer.variants) {
        if (!variant.is_substitute) count = versions_.size();
        if (versions_.size() == count && Add(std::move(variant))) return std::move(versions_);
      }
    }
    return failure_.ok() ? absl::UnimplementedError("the target has no schedule for it") : failure_;
  }

 private:
  struct Built {
    Version version;
    ConstraintGraph assumed;
    Wishes wishes;
    // Whether every device has the scratch for it.
    bool always_fits = true;
  };

  // Returns whether the list now serves every shape and device.
  bool Add(Variant variant) {
    if (!specialize_ && (variant.guard || variant.preference) && !variant.may_decline) return false;
    variant.guard = AllOf(variant.guard, facts_);
    variant.preference = AllOf(variant.preference, facts_);
    if (variant.guard.Is(0) || variant.preference.Is(0)) return false;
    const bool is_general = variant.guard.Is(1) && variant.preference.Is(1) && !variant.may_decline;

    const bool narrow = specialize_ && kernel_.target.prefers_narrow_indices;
    std::optional<Built> built = Build(variant, narrow);
    if (!built) return false;
    if (specialize_ && (is_general || variant.is_usual)) {
      for (const Variant& special : GrantWishes(variant, *built)) Keep(Build(special, narrow));
    }
    const bool always_holds = Keep(built);
    if (!is_general || !built->always_fits) return false;
    // Only the width of its indices can keep it from some shapes.
    return always_holds || Keep(Build(variant, /*narrow=*/false));
  }

  // Returns whether its guard always holds.
  bool Keep(const std::optional<Built>& built) {
    if (!built || built->version.guard.Is(0)) return false;
    return versions_.emplace_back(built->version).guard.Is(1);
  }

  std::optional<Built> Build(const Variant& variant, bool narrow) {
    Built built = {.assumed = facts_};
    const DeferredSizes* deferred = kernel_.deferred;
    if (deferred != nullptr && !deferred->CanTest(variant.guard, facts_)) return std::nullopt;
    if (!built.assumed.Require(variant.guard, variant.name).ok()) return std::nullopt;
    VersionBuilder builder(module_, kernel_.fusion, built.assumed, narrow, deferred);
    variant.build(builder);
    failure_.Update(builder.status());
    if (absl::IsInternal(builder.status())) {
      module_.mistakes.push_back(absl::StrCat("The version '", variant.name, "' of ",
                                              ir::OriginOf(kernel_.fusion),
                                              " is left out: ", builder.status().message()));
    }
    if (!builder.status().ok()) return std::nullopt;

    shape::Dims conditions;
    const std::optional<int64_t> promised = kernel_.target.memory.scratch_bytes;
    for (const Launch& launch : builder.launches()) {
      if (!promised || facts_.Proves(shape::LessEqual(launch.scratch_bytes, *promised))) continue;
      conditions.push_back(shape::LessEqual(launch.scratch_bytes, kernel_.device.scratch_bytes));
      built.always_fits = false;
    }
    llvm::append_range(conditions, builder.needs());
    conditions.push_back(variant.guard);
    const bool is_wide = kernel_.target.prefers_narrow_indices && !narrow;
    built.version = {variant.name + (is_wide ? ", 64-bit indices" : ""), AllOf(conditions, facts_),
                     variant.preference, builder.workspace().bytes(),
                     std::move(builder.launches())};
    built.wishes = builder.wishes();
    if (deferred != nullptr && !deferred->Complete(built.version, facts_)) return std::nullopt;
    return built;
  }

  // Forms of `variant` that take what its code wished for as their guard, the most demanding first.
  std::vector<Variant> GrantWishes(Variant variant, const Built& built) const {
    std::vector<Variant> variants;
    ConstraintGraph assumed = built.assumed;
    const bool direct = Grant(built.wishes.no_broadcast, "no broadcast", assumed, variant);
    const bool narrow = !kernel_.target.prefers_narrow_indices &&
                        Grant(built.wishes.narrow_indices, "32-bit indices", assumed, variant);
    if (direct || narrow) variants.push_back(variant);
    // Beside a matmul, a masked tail costs too little to be worth a second copy of the kernel.
    if (ir::FusionOp(kernel_.fusion).getBody()->getOps<ir::MatmulOp>().empty() &&
        Grant(built.wishes.whole_vectors, "whole vectors", assumed, variant)) {
      variants.insert(variants.begin(), variant);
    }
    for (Variant& special : variants) special.guard = facts_.Simplify(special.guard);
    return variants;
  }

  const Kernel& kernel_;
  const ConstraintGraph& facts_;
  bool specialize_;
  KernelModule& module_;
  std::vector<Version> versions_;
  absl::Status failure_;  // The first
};

}  // namespace

absl::StatusOr<std::vector<Version>> BuildVersions(const Kernel& kernel,
                                                   llvm::ArrayRef<Schedule> schedules,
                                                   bool specialize, KernelModule& module) {
  return VersionList(kernel, specialize, module).From(schedules);
}

}  // namespace pliant::codegen
