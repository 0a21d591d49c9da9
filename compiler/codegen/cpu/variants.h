// Which schedules a fusion gets, and when each is used.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_VARIANTS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_VARIANTS_H_

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/cpu/version_builder.h"

namespace pliant::codegen::cpu {

struct Variant {
  std::string name;
  std::function<void(VersionBuilder&)> schedule;
  // As in Version. Null means always.
  shape::Expr guard;
  shape::Expr preference;
};

// In the order in which a call tries them. The last is for every shape.
std::vector<Variant> VariantsOf(ir::FusionOp fusion, const shape::ConstraintGraph& facts,
                                const Target& target);

// Versions of `general` that take what it wished for as their guard, the most demanding first.
std::vector<Variant> GrantWishes(const Variant& general, const Wishes& wishes, ir::FusionOp fusion,
                                 const shape::ConstraintGraph& facts);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_VARIANTS_H_
