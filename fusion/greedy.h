// Applying a rule to neighbouring fusions, in the model's order, until it refuses them all.
#ifndef PLIANT_FUSION_GREEDY_H_
#define PLIANT_FUSION_GREEDY_H_

#include <vector>

#include "fusion/rules.h"
#include "ir/shape_facts.h"

namespace pliant::fusion {

// The fusions of the same block that one might merge with, the most promising first.
using Neighbours = std::vector<ir::FusionOp> (*)(ir::FusionOp fusion,
                                                 const shape::ConstraintGraph& facts);

// Those that read its results.
std::vector<ir::FusionOp> Consumers(ir::FusionOp fusion, const shape::ConstraintGraph& facts);
// Its consumers, then those whose results it reads.
std::vector<ir::FusionOp> ConsumersAndProducers(ir::FusionOp fusion,
                                                const shape::ConstraintGraph& facts);
// Those soon after it that read one of its large operands, leaving out any that a matmul feeds:
// they do better as its epilogue.
std::vector<ir::FusionOp> Siblings(ir::FusionOp fusion, const shape::ConstraintGraph& facts);
// Those soon after it.
std::vector<ir::FusionOp> Followers(ir::FusionOp fusion, const shape::ConstraintGraph& facts);

void MergeGreedily(ir::ModelOp model, const ir::ShapeFacts& facts, Neighbours neighbours, Rule rule,
                   Proofs& proofs);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_GREEDY_H_
