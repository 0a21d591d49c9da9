// The functions that a model defines for itself, and what a call means inside one.
#ifndef PLIANT_COMPILER_ONNX_FILE_FUNCTIONS_H_
#define PLIANT_COMPILER_ONNX_FILE_FUNCTIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "compiler/onnx/graph/node.h"
#include "compiler/onnx/onnx.pb.h"

namespace pliant::onnx {

// Points into the model, which must outlive it.
class FunctionTable {
 public:
  // Fails if two functions have the same domain, name and overload.
  static absl::StatusOr<FunctionTable> Of(const onnx_schema::ModelProto& model);

  // Null if the node calls none. As in ONNX Runtime, an op of `opset` hides a function of its name.
  const onnx_schema::FunctionProto* CalledBy(const onnx_schema::NodeProto& node,
                                             int64_t opset) const;

 private:
  using Key = std::tuple<std::string, std::string, std::string>;
  std::map<Key, const onnx_schema::FunctionProto*> functions_;
};

// The version of the default domain among `imports`, or `fallback`.
int64_t DefaultOpset(
    const google::protobuf::RepeatedPtrField<onnx_schema::OperatorSetIdProto>& imports,
    int64_t fallback);

// The attributes that the body of `function` can refer to: those of `call`, then the defaults.
absl::StatusOr<NamedAttributes> BindAttributes(const onnx_schema::FunctionProto& function,
                                               const Node& call);

// The node's attributes, with each reference replaced from `bound`, or left out if that lacks it.
NamedAttributes ResolveAttributes(const onnx_schema::NodeProto& node, const NamedAttributes& bound);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_FUNCTIONS_H_
