// The shapes and the tensors that a benchmark calls a model with.
#ifndef PLIANT_TOOLS_BENCH_BENCH_INPUTS_H_
#define PLIANT_TOOLS_BENCH_BENCH_INPUTS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/model.h"
#include "tools/flags/flags.h"
#include "tools/tensors/tensor_file.h"

namespace pliant::tools {

// Input dims by name.
using Shape = std::vector<std::pair<std::string, int64_t>>;

// Every combination of the sizes in `dims`, the last varying fastest, each followed by the dims
// that the `given` tensors decide. Fails unless each input without a default then has a shape.
absl::StatusOr<std::vector<Shape>> ShapesToMeasure(const Signature& signature,
                                                   absl::Span<const DimFlag> dims,
                                                   absl::Span<const NamedTensor> given);

// Inputs that a call to `model` has accepted: copies of `given`, and generated ones for the rest.
// Floats are random in [-1, 1], the same each time. Bools are true. Integers are 1, which suits
// both a token and a mask, or 0 where the model refuses that. Defaults are left to the model,
// unless `shape` sizes them.
absl::StatusOr<std::vector<NamedTensor>> MakeInputs(const Model& model, const Shape& shape,
                                                    absl::Span<const NamedTensor> given);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_BENCH_BENCH_INPUTS_H_
