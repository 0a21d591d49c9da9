// Which parts of a model depend on which.
#ifndef PLIANT_COMPILER_ONNX_FILE_DEPENDENCIES_H_
#define PLIANT_COMPILER_ONNX_FILE_DEPENDENCIES_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "compiler/onnx/onnx.pb.h"

namespace pliant::onnx {

// Its inputs, and what its subgraphs take from outside themselves, once for each use.
std::vector<absl::string_view> NamesUsedBy(const onnx_schema::NodeProto& node);

// Each node after those whose outputs it uses, and otherwise as listed. ONNX asks for that order
// in the file, but some converters ignore it. Nodes in a cycle come in any order.
std::vector<const onnx_schema::NodeProto*> InDependencyOrder(
    const google::protobuf::RepeatedPtrField<onnx_schema::NodeProto>& nodes);

// Removes the parts of a model that no output depends on, so that none of them causes a refusal.
// Inputs stay, with their defaults, unless Pliant could not take their type.
void DropUnreadParts(onnx_schema::ModelProto& model);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_DEPENDENCIES_H_
