// Walks the nodes of a graph, and resolves the names that connect them.
#ifndef PLIANT_COMPILER_ONNX_GRAPH_IMPORTER_H_
#define PLIANT_COMPILER_ONNX_GRAPH_IMPORTER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "compiler/onnx/builder.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/weights.h"

namespace pliant::onnx {

class GraphImporter {
 public:
  using Names = absl::flat_hash_map<std::string, Tensor>;

  GraphImporter(Builder& builder, WeightLoader& weights, const ModelSummary& summary);

  Builder& builder() const { return builder_; }
  WeightLoader& weights() const { return weights_; }
  int64_t opset() const { return opset_; }

  // Emits the graph into the builder's scope, and returns its outputs. `inputs` hide initializers
  // of the same name. A subgraph sees the names of the graphs that are being imported around it.
  absl::StatusOr<Tensors> Import(const onnx_schema::GraphProto& graph, Names inputs);

 private:
  absl::Status ImportInitializers(const onnx_schema::GraphProto& graph);
  absl::Status ImportNode(const onnx_schema::GraphProto& graph,
                          const onnx_schema::NodeProto& proto);
  // Null if nothing has that name.
  Tensor Find(const std::string& name) const;

  Builder& builder_;
  WeightLoader& weights_;
  int64_t opset_;
  // Subgraphs are imported on trial, and nested trials multiply.
  int64_t nodes_left_;
  std::vector<Names> names_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_GRAPH_IMPORTER_H_
