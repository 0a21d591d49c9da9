// A compact way to write ONNX models in tests:
//
//     (x: f32[n,3], k: i64[]) { y = Add(x, f32[]{1}) z = Softmax<axis=0>(y) } (y, z)
//
// A tensor among a node's inputs becomes an initializer, and `_` leaves an input out. An input
// followed by `= TENSOR` has a default. An attribute is an integer, a float, [integers], 'text',
// a tensor, a graph or a @reference. Text that does not parse aborts.
#ifndef PLIANT_TESTS_COMPILER_ONNX_MODEL_TEXT_H_
#define PLIANT_TESTS_COMPILER_ONNX_MODEL_TEXT_H_

#include <vector>

#include "compiler/onnx/onnx.pb.h"
#include "compiler/reference/array.h"
#include "llvm/ADT/StringRef.h"

namespace pliant::onnx {

onnx_schema::ModelProto ParseModel(llvm::StringRef text, int opset = 18);

// Such as "f32[2]{1 -inf} bool[]{1}".
std::vector<reference::Array> ParseArrays(llvm::StringRef text);

}  // namespace pliant::onnx

#endif  // PLIANT_TESTS_COMPILER_ONNX_MODEL_TEXT_H_
