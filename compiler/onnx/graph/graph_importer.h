// Walks the nodes of a graph, and resolves the names that connect them.
#ifndef PLIANT_COMPILER_ONNX_GRAPH_GRAPH_IMPORTER_H_
#define PLIANT_COMPILER_ONNX_GRAPH_GRAPH_IMPORTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "compiler/onnx/emit/builder.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/weights.h"
#include "compiler/onnx/graph/custom_operators.h"

namespace pliant::onnx {

class GraphImporter {
 public:
  using Names = absl::flat_hash_map<std::string, Value>;

  GraphImporter(Builder& builder, WeightLoader& weights, const ModelSummary& summary,
                CustomImporter& custom);

  Builder& builder() const { return builder_; }
  WeightLoader& weights() const { return weights_; }
  int64_t opset() const { return frame_.opset; }

  // Emits the graph into the builder's scope, and returns its outputs. `inputs` hide initializers
  // of the same name. A subgraph sees the names of the graphs that are being imported around it.
  absl::StatusOr<Values> Import(const onnx_schema::GraphProto& graph, Names inputs);
  // The same for the graph in an attribute of `node`, whose inputs go by position.
  absl::StatusOr<Values> ImportSubgraph(const Node& node, llvm::StringRef attribute,
                                        const Values& inputs);

  // How far the import has come.
  int64_t nodes_imported() const { return nodes_imported_; }
  // Whether it would change anything if the model's scalar inputs had the shape [1].
  bool tells_lists_from_scalars() const { return tells_lists_from_scalars_; }

 private:
  using Nodes = google::protobuf::RepeatedPtrField<onnx_schema::NodeProto>;

  // What the nodes of the model's graph, or of one call of a function, can see.
  struct Frame {
    int64_t opset;
    NamedAttributes attributes;
    std::string place;  // Ends the origin of each node
    std::vector<Names> names;
  };

  // `nodes` are the last ones of `graph`, whose outputs it returns.
  absl::StatusOr<Values> ImportRest(const onnx_schema::GraphProto& graph,
                                    llvm::ArrayRef<const onnx_schema::NodeProto*> nodes,
                                    bool may_fork);
  Result ImportCall(const onnx_schema::FunctionProto& function, const Node& call);
  absl::Status ImportInitializers(const onnx_schema::GraphProto& graph);
  absl::Status ImportNode(const Nodes& nodes, const onnx_schema::NodeProto& proto);
  Result ImportAny(const onnx_schema::NodeProto& proto, const Node& node);
  Result ImportOp(const onnx_schema::NodeProto& proto, const Node& node);
  // Absent if nothing has that name, and null for an input that a call leaves out.
  std::optional<Value> Find(const std::string& name) const;

  Builder& builder_;
  WeightLoader& weights_;
  const FunctionTable& functions_;
  CustomImporter& custom_;
  Frame frame_;
  int64_t nodes_imported_ = 0;
  int64_t forks_ = 0;
  bool tells_lists_from_scalars_ = false;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_GRAPH_GRAPH_IMPORTER_H_
