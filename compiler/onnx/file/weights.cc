#include "compiler/onnx/file/weights.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/onnx/emit/primitives.h"
#include "compiler/onnx/file/tensor_data.h"
#include "ir/data.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {
namespace {

using onnx_schema::TensorProto;

template <typename... Parts>
absl::Status FileError(const std::string& location, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("keeps its data in '", location, "', ", parts...));
}

// Each range of a file gets memory of its own, which is freed as soon as its weight is laid out.
absl::StatusOr<ir::Bytes> TakeRange(const std::shared_ptr<const ExternalFile>& file, size_t offset,
                                    size_t size) {
  if (const std::optional<absl::string_view> contents = file->contents()) {
    return ir::Bytes(llvm::StringRef(contents->data() + offset, size), file);
  }
  std::string bytes(size, '\0');
  PLIANT_RETURN_IF_ERROR(file->ReadInto(bytes.data(), offset, size));
  return ir::Bytes(std::move(bytes));
}

}  // namespace

Tensor Weight::Emit(Builder& builder) const {
  if (!ir::IsNibble(type.getDtype())) return builder.Emit<ir::ConstantOp>(type, data);
  const ir::TensorType bytes = builder.Type(DType::kU8, builder.Int(ir::ElementCount(data)));
  return Nibbles(builder.Emit<ir::ConstantOp>(bytes, data), type.getDtype(), type.getDims());
}

ir::DataAttr Weight::Unpacked() const {
  if (!ir::IsNibble(type.getDtype())) return data;
  const llvm::StringRef packed = data.getBytes().view();
  return ir::DataAttr::get(
      data.getContext(), type.getDtype(),
      ir::Bytes(UnpackNibbles({packed.data(), packed.size()}, *type.elementCount().constant())));
}

absl::StatusOr<Weight> WeightLoader::Load(const TensorProto& tensor, const std::string& subject) {
  if (const auto found = loaded_.find(&tensor); found != loaded_.end()) return found->second;
  absl::StatusOr<ir::Bytes> bytes = BytesOf(tensor);
  if (!bytes.ok()) {
    return absl::Status(bytes.status().code(),
                        absl::StrCat(subject, " ", bytes.status().message()));
  }
  const auto dtype = static_cast<ir::DType>(tensor.data_type());
  shape::Dims dims;
  for (int64_t dim : tensor.dims()) dims.push_back(ir::ExprsOf(&context_).Constant(dim));
  const DType stored = ir::IsNibble(dtype) ? DType::kU8 : dtype;
  return loaded_[&tensor] = {ir::DataAttr::get(&context_, stored, *std::move(bytes)),
                             ir::TensorType::get(&context_, dtype, dims)};
}

absl::StatusOr<Tensor> WeightLoader::EmitSparse(const onnx_schema::SparseTensorProto& sparse,
                                                Builder& builder) {
  PLIANT_ASSIGN_OR_RETURN(const Weight values, Load(sparse.values(), builder.origin()));
  PLIANT_ASSIGN_OR_RETURN(const Weight indices, Load(sparse.indices(), builder.origin()));
  TensorProto dense;
  dense.set_data_type(sparse.values().data_type());
  *dense.mutable_dims() = sparse.dims();
  Dims dims;
  for (int64_t dim : sparse.dims()) dims.push_back(builder.Int(dim));
  const bool is_flat = indices.type.rank() == 1;
  if (!ExpectedByteSize(dense).ok() || values.type.rank() != 1 ||
      ir::IsNibble(values.type.getDtype()) || !ir::IsInteger(indices.type.getDtype()) ||
      indices.type.getDims() != llvm::ArrayRef({values.type.dim(0), builder.Int(std::ssize(dims))})
                                    .take_front(is_flat ? 1 : 2)) {
    return absl::InvalidArgumentError(
        builder.origin() + " is sparse, but its dims, values and indices do not fit each other");
  }
  const Tensor given = Cast(indices.Emit(builder), DType::kI64);
  Tensor positions =
      is_flat ? InBounds(given, Product(builder, dims), Negative::kRefused) : Scalar(builder, 0);
  for (size_t axis = 0; !is_flat && axis < dims.size(); ++axis) {
    positions = positions * Scalar(builder, dims[axis]) +
                InBounds(Pick(given, 1, axis), dims[axis], Negative::kRefused);
  }
  return Scatter(Zeros(builder, values.type.getDtype(), dims), positions, values.Emit(builder));
}

absl::StatusOr<ir::Bytes> WeightLoader::BytesOf(const TensorProto& tensor) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t size, ExpectedByteSize(tensor));
  if (tensor.data_location() == TensorProto::EXTERNAL) return ExternalBytesOf(tensor, size);
  if (size > 0 && std::ssize(tensor.raw_data()) == size && !tensor.has_segment()) {
    return ir::Bytes(tensor.raw_data(), model_);
  }
  PLIANT_ASSIGN_OR_RETURN(TensorData data, DecodeTensor(tensor));
  return ir::Bytes(std::move(data.bytes));
}

absl::StatusOr<ir::Bytes> WeightLoader::ExternalBytesOf(const TensorProto& tensor, uint64_t size) {
  std::map<std::string, std::string> entries = {{"offset", "0"}, {"length", absl::StrCat(size)}};
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const std::string& location = entries["location"];
  uint64_t offset = 0;
  uint64_t length = 0;
  // Some writers give a length of 0 when they mean none.
  if (!absl::SimpleAtoi(entries["offset"], &offset) ||
      !absl::SimpleAtoi(entries["length"], &length) || (length != size && length != 0)) {
    return FileError(location, "with offset '", entries["offset"], "' and length '",
                     entries["length"], "', but takes ", size, " bytes; the model is damaged");
  }
  PLIANT_ASSIGN_OR_RETURN(const std::shared_ptr<const ExternalFile> file, files_.Find(location));
  if (offset > file->size() || size > file->size() - offset) {
    return FileError(location, "which has ", file->size(), " bytes, too few for ", size,
                     " at offset ", offset, "; that file is truncated or is for another model");
  }
  Coverage& coverage = coverage_[file.get()];
  if (const auto taken = coverage.ranges.find({offset, size}); taken != coverage.ranges.end()) {
    return taken->second;
  }
  coverage.bytes += size;
  if (coverage.bytes > kMaxExternalDataOverlap * file->size()) {
    return FileError(location, "whose ", file->size(), " bytes the tensors cover more than ",
                     kMaxExternalDataOverlap, " times over; the model is damaged");
  }
  PLIANT_ASSIGN_OR_RETURN(ir::Bytes bytes, TakeRange(file, offset, size));
  return coverage.ranges.emplace(std::pair(offset, size), std::move(bytes)).first->second;
}

}  // namespace pliant::onnx
