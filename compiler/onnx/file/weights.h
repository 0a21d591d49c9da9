// Turns a model's tensors into IR data. Bytes that are in memory already are not copied.
#ifndef PLIANT_COMPILER_ONNX_FILE_WEIGHTS_H_
#define PLIANT_COMPILER_ONNX_FILE_WEIGHTS_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "compiler/onnx/emit/builder.h"
#include "compiler/onnx/file/external_data.h"
#include "compiler/onnx/onnx.pb.h"
#include "ir/dialect.h"

namespace pliant::onnx {

struct Weight {
  // A constant, which for i4 and u4 is of their bytes, behind a pl.nibbles.
  Tensor Emit(Builder& builder) const;
  // As an input of this type would be in memory. Only for i4 and u4 is that a copy.
  ir::DataAttr Unpacked() const;

  ir::DataAttr data;  // For i4 and u4 it is u8, with two elements to a byte.
  ir::TensorType type;
};

class WeightLoader {
 public:
  // The data keeps `model` alive.
  WeightLoader(mlir::MLIRContext& context, std::shared_ptr<const onnx_schema::ModelProto> model,
               ExternalFiles& files)
      : context_(context), model_(std::move(model)), files_(files) {}

  // `tensor` is part of the model. An error begins with `subject`, such as "initializer 'w'".
  absl::StatusOr<Weight> Load(const onnx_schema::TensorProto& tensor, const std::string& subject);
  // The dense tensor, which each call fills. An error begins with the builder's origin.
  absl::StatusOr<Tensor> EmitSparse(const onnx_schema::SparseTensorProto& sparse, Builder& builder);

 private:
  absl::StatusOr<ir::Bytes> BytesOf(const onnx_schema::TensorProto& tensor);
  absl::StatusOr<ir::Bytes> ExternalBytesOf(const onnx_schema::TensorProto& tensor, uint64_t size);

  mlir::MLIRContext& context_;
  std::shared_ptr<const onnx_schema::ModelProto> model_;
  ExternalFiles& files_;
  // A function or a subgraph may be imported many times.
  std::map<const onnx_schema::TensorProto*, Weight> loaded_;
  // The ranges that tensors have taken from each file, as offset and size, and their total size.
  struct Coverage {
    std::map<std::pair<uint64_t, uint64_t>, ir::Bytes> ranges;
    uint64_t bytes = 0;
  };
  std::map<const ExternalFile*, Coverage> coverage_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_WEIGHTS_H_
