// A model's inputs: their types, the symbols that stand for their dims, and their defaults.
#ifndef PLIANT_COMPILER_ONNX_GRAPH_SIGNATURE_H_
#define PLIANT_COMPILER_ONNX_GRAPH_SIGNATURE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/emit/builder.h"
#include "compiler/onnx/file/weights.h"
#include "compiler/onnx/import.h"

namespace pliant::onnx {

struct Signature {
  struct Input {
    std::string name;
    ir::TensorType type;
    std::optional<Weight> fallback;
    bool rank_is_a_guess = false;
  };

  std::vector<Input> inputs;
  // What a --dim option may name, and the symbols that it then means.
  std::map<std::string, Dims> symbols;
};

absl::StatusOr<Signature> ReadSignature(mlir::MLIRContext& context,
                                        const onnx_schema::ModelProto& model, WeightLoader& weights,
                                        const ImportOptions& options, Questions& questions);

absl::Status RequireRanges(Builder& builder, const Signature& signature,
                           const std::vector<DimRange>& ranges);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_GRAPH_SIGNATURE_H_
