// Parses an ONNX model, and finds what makes a model unfit for import as a whole.
#ifndef PLIANT_COMPILER_ONNX_FILE_MODEL_FILE_H_
#define PLIANT_COMPILER_ONNX_FILE_MODEL_FILE_H_

#include <cstdint>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/onnx/file/functions.h"
#include "compiler/onnx/onnx.pb.h"
#include "compiler/onnx/source.h"

namespace pliant::onnx {

absl::StatusOr<onnx_schema::ModelProto> ParseModel(const Source& source);

struct ModelSummary {
  int64_t opset = 0;       // Of the default domain
  int64_t node_count = 0;  // With subgraphs, and with a function's nodes once for each call
  FunctionTable functions;
};

// Succeeds only if the op table has a rule for every node that calls no function and is not
// `custom`, and if the functions expand to a graph of bounded size and depth. The error lists all
// ops that have none.
absl::StatusOr<ModelSummary> Survey(const onnx_schema::ModelProto& model,
                                    const std::set<std::string>& custom);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_MODEL_FILE_H_
