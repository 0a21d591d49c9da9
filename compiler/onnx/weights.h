// Turns a model's tensors into IR data without copying their bytes.
#ifndef PLIANT_COMPILER_ONNX_WEIGHTS_H_
#define PLIANT_COMPILER_ONNX_WEIGHTS_H_

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "compiler/onnx/onnx.pb.h"
#include "ir/dialect.h"
#include "proto/file_image.h"

namespace pliant::onnx {

struct Weight {
  ir::DataAttr data;
  ir::TensorType type;
};

class WeightLoader {
 public:
  // The data keeps `model` alive. `model_path` is empty for a model that has no file.
  WeightLoader(mlir::MLIRContext& context, std::shared_ptr<const onnx_schema::ModelProto> model,
               std::filesystem::path model_path)
      : context_(context), model_(std::move(model)), model_path_(std::move(model_path)) {}

  // `tensor` is part of the model. An error begins with `subject`, such as "initializer 'w'".
  absl::StatusOr<Weight> Load(const onnx_schema::TensorProto& tensor, const std::string& subject);

 private:
  absl::StatusOr<ir::Bytes> BytesOf(const onnx_schema::TensorProto& tensor);
  absl::StatusOr<ir::Bytes> ExternalBytesOf(const onnx_schema::TensorProto& tensor, uint64_t size);
  absl::StatusOr<std::shared_ptr<const proto::FileImage>> MapFile(const std::string& location);

  mlir::MLIRContext& context_;
  std::shared_ptr<const onnx_schema::ModelProto> model_;
  std::filesystem::path model_path_;
  std::map<std::string, std::shared_ptr<const proto::FileImage>> files_;
  // A function or a subgraph may be imported many times.
  std::map<const onnx_schema::TensorProto*, Weight> loaded_;
  // The ranges that tensors have taken from each file, as offset and size, and their total size.
  struct Coverage {
    std::set<std::pair<uint64_t, uint64_t>> ranges;
    uint64_t bytes = 0;
  };
  std::map<const proto::FileImage*, Coverage> coverage_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_WEIGHTS_H_
