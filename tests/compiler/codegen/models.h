// The models that several kernel tests share, as text for ParsedModel.
#ifndef PLIANT_TESTS_COMPILER_CODEGEN_MODELS_H_
#define PLIANT_TESTS_COMPILER_CODEGEN_MODELS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ir/dialect.h"

namespace pliant::models {

std::vector<ir::DType> AllDTypes();

// Every map but `cast` that takes `dtype`.
std::vector<ir::MapKind> KindsFor(ir::DType dtype);

// Takes `x`, `y` and `divisor` of `dtype` and the bool `c`, all [n]. Has an output for each kind.
std::string Maps(ir::DType dtype, const std::vector<ir::MapKind>& kinds);

// From [n] to each dtype.
std::string Casts(ir::DType from);

// [a, b] to [b, a].
std::string Transpose(const std::string& dtype);

// Of [r, c]. `axis` is 0 or 1.
std::string Reduce(const std::string& kind, const std::string& dtype, int axis);

// Ops that make %p from %x, of type !x, along `axis`, on which !row has 1.
std::string SoftmaxOps(int axis);

// Over the rows of [r, c].
std::string Softmax();

// [m, depth] times constant weights, plus a bias.
std::string Linear(int64_t depth, int64_t columns);

// Takes Q [h, s, 24], K and V [h, t, 24], and an additive mask [1, 1, t]. If `zeroes_nan`, a
// probability that is NaN becomes 0.
std::string Attention(bool zeroes_nan);

// Additive masks for some 300 keys, by key, on which an online softmax can go wrong.
std::vector<std::function<double(int64_t)>> HardMasks();

}  // namespace pliant::models

#endif  // PLIANT_TESTS_COMPILER_CODEGEN_MODELS_H_
