// Bounds on all the elements of each value, at tokens and at padding alike, as the dense path would
// compute them.
//
// Intervals alone would grow without end from layer to layer. They stay finite because a norm's
// result is bounded whatever its input, and a softmax weight is at most 1.
#ifndef PLIANT_COMPILER_PADDING_RANGES_RANGES_H_
#define PLIANT_COMPILER_PADDING_RANGES_RANGES_H_

#include "compiler/padding/proof/layout.h"
#include "compiler/padding/ranges/bounds.h"
#include "compiler/padding/ranges/constants.h"

namespace pliant::padding {

// A longer sequence takes the dense path. This bounds the positions, and the rounding of sums.
inline constexpr int64_t kLongestSequence = 1 << 20;

enum class Rigor {
  // Takes every activation to be small. That finds which input is the mask, and proves nothing.
  kHopeful,
  // Bounds a matmul by the greatest elements of its operands.
  kCoarse,
  // Bounds a matmul by the lengths of its rows and columns too, which takes longer.
  kTight,
};

// The bounds hold for a call whose mask has only 0 and 1, whose length is from 1 to
// kLongestSequence, and whose other float inputs are within `input_limit` of 0.
class Ranges {
 public:
  Ranges(const Mask& mask, const shape::ConstraintGraph& facts, Constants& constants, Rigor rigor,
         double input_limit);
  // For any call whose inputs are finite.
  Ranges(const shape::ConstraintGraph& facts, Constants& constants, Rigor rigor)
      : facts_(facts), constants_(constants), rigor_(rigor), input_limit_(INFINITY) {}

  // The model's facts, and those of such a call.
  const shape::ConstraintGraph& facts() const { return facts_; }
  // For the ops of another scope, such as a branch.
  void set_facts(const shape::ConstraintGraph& facts) { facts_ = facts; }
  Constants& constants() const { return constants_; }

  // Bounds the results of `op`. Ops are added in order.
  void Add(Operation* op);
  // Takes in what was proved by other means.
  void Narrow(Value value, const Bounds& bounds);

  Bounds Of(Value value) const;
  Bounds Of(Expr value) const;
  // The most elements that `dims` can cover.
  double MostElements(llvm::ArrayRef<Expr> dims) const;

 private:
  Bounds Compute(Operation* op) const;
  Bounds OfMap(ir::MapOp map) const;
  Bounds OfSelect(ir::MapOp select) const;
  Bounds Given(Value value, Value subject, const Bounds& known, int depth) const;
  Bounds OfReduction(ir::ReduceKind kind, Value input, const shape::Dims& dims) const;
  Bounds OfRowsWithElements(ir::ReduceOp reduce) const;
  Bounds OfMatmul(ir::MatmulOp matmul) const;

  const Value mask_;
  shape::ConstraintGraph facts_;
  Constants& constants_;
  const Rigor rigor_;
  const double input_limit_;
  llvm::DenseMap<Value, Bounds> bounds_;
};

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_RANGES_RANGES_H_
