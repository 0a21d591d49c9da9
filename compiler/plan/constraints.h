// What a compiled model tells people about its dims.
#ifndef PLIANT_COMPILER_PLAN_CONSTRAINTS_H_
#define PLIANT_COMPILER_PLAN_CONSTRAINTS_H_

#include <optional>

#include "ir/shape_facts.h"
#include "proto/model.pb.h"

namespace pliant::plan {

// Sets the program's free symbols and constraints.
void DescribeConstraints(ir::ModelOp model, const ir::ShapeFacts& facts, proto::Program& program);

// For a condition with one symbol: the range in which it holds, if it provably holds just there.
std::optional<shape::Range> AsRange(shape::Expr condition);

}  // namespace pliant::plan

#endif  // PLIANT_COMPILER_PLAN_CONSTRAINTS_H_
