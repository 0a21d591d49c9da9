// Random graphs, and the sizes to run them at.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_GENERATOR_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_GENERATOR_H_

#include <cstdint>
#include <vector>

#include "tests/compiler/property/graph.h"

namespace pliant::property {

Graph RandomGraph(uint64_t seed, bool has_denormals);

// Distinct, and small enough to interpret. A few make the graph's inputs disagree.
std::vector<Sizes> RandomSizes(const Graph& graph, uint64_t seed);

// `sizes` with one free symbol changed, and the symbols that depend on it.
Sizes Resized(const Graph& graph, const Sizes& sizes, size_t symbol, int64_t size);

// Quantised and 16-bit matmuls have many forms for few rules, so every fourth graph favours them.
inline bool FavoursNarrowMatmuls(uint64_t seed) { return seed % 4 == 3; }

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_GENERATOR_H_
