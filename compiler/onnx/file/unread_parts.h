// Removes the parts of a model that no output depends on, so that none of them causes a refusal.
#ifndef PLIANT_COMPILER_ONNX_FILE_UNREAD_PARTS_H_
#define PLIANT_COMPILER_ONNX_FILE_UNREAD_PARTS_H_

#include "compiler/onnx/onnx.pb.h"

namespace pliant::onnx {

// Inputs stay, with their defaults, unless Pliant could not take their type.
void DropUnreadParts(onnx_schema::ModelProto& model);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_UNREAD_PARTS_H_
