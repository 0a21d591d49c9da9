// The first groups: each value that must be in memory gets a kernel, which the maps and index ops
// before it join.
#ifndef PLIANT_FUSION_GROUPING_H_
#define PLIANT_FUSION_GROUPING_H_

#include "ir/ops.h"
#include "ir/shape_facts.h"

namespace pliant::fusion {

// Without `inline_producers`, only broadcasts, reshapes and scalars join their consumers.
void FormGroups(ir::ModelOp model, const ir::ShapeFacts& facts, bool inline_producers);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_GROUPING_H_
