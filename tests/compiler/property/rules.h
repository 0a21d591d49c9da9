// The ways in which a random graph grows.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_RULES_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_RULES_H_

#include <optional>

#include "tests/compiler/property/operations.h"

namespace pliant::property {

using Grown = std::optional<Value>;

struct Rule {
  int weight;
  // Adds an op or a motif that consumes `x`, or gives nothing if `x` does not suit it.
  Grown (*apply)(GraphBuilder& g, const Value& x);
  int64_t least_rank = 0;
};

llvm::ArrayRef<Rule> ElementwiseRules();
llvm::ArrayRef<Rule> MovementRules();
llvm::ArrayRef<Rule> ReductionRules();
llvm::ArrayRef<Rule> MatmulRules();
llvm::ArrayRef<Rule> NarrowMatmulRules();
llvm::ArrayRef<Rule> WindowRules();
llvm::ArrayRef<Rule> EdgeRules();

// The K or N of a matmul, around the width of a weight panel and now and then past a block of K.
Dim RandomWidth(GraphBuilder& g);
// A tame f32 of rank 2 or more whose last dim is static.
Value AsTokens(GraphBuilder& g, Value x);
// Tokens times constant weights of their type. Sparse weights, with a few elements in each column,
// keep the result and its error small.
Value Project(GraphBuilder& g, const Value& x, const Dim& width, bool sparse);
// Perhaps adds to an f32 product some of the ops that a matmul's kernel takes in.
Value Epilogue(GraphBuilder& g, Value y);

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_RULES_H_
