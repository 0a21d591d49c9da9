#include "compiler/onnx/weights.h"

#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/onnx/model_file.h"
#include "compiler/onnx/tensor_data.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {
namespace {

namespace fs = std::filesystem;
using onnx_schema::TensorProto;

template <typename... Parts>
absl::Status FileError(const std::string& location, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("keeps its data in '", location, "', ", parts...));
}

// Both paths are canonical.
bool IsInside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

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
  return loaded_[&tensor] = {ir::DataAttr::get(&context_, dtype, *std::move(bytes)),
                             ir::TensorType::get(&context_, dtype, dims)};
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
  PLIANT_ASSIGN_OR_RETURN(const std::shared_ptr<const proto::FileImage> file, MapFile(location));
  const absl::string_view bytes = file->bytes();
  if (offset > bytes.size() || size > bytes.size() - offset) {
    return FileError(location, "which has ", bytes.size(), " bytes, too few for ", size,
                     " at offset ", offset, "; that file is truncated or is for another model");
  }
  Coverage& coverage = coverage_[file.get()];
  if (coverage.ranges.emplace(offset, size).second) coverage.bytes += size;
  if (coverage.bytes > kMaxExternalDataOverlap * bytes.size()) {
    return FileError(location, "whose ", bytes.size(), " bytes the tensors cover more than ",
                     kMaxExternalDataOverlap, " times over; the model is damaged");
  }
  return ir::Bytes(llvm::StringRef(bytes.data() + offset, size), file);
}

absl::StatusOr<std::shared_ptr<const proto::FileImage>> WeightLoader::MapFile(
    const std::string& location) {
  if (model_path_.empty()) return FileError(location, "but a model in memory has no folder");
  const fs::path relative = location;
  if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
      llvm::is_contained(relative, fs::path(".."))) {
    return FileError(location, "which is not a path inside the model's folder");
  }
  std::error_code error;
  const fs::path folder = fs::absolute(model_path_, error).parent_path();
  const fs::path path = fs::canonical(folder / relative, error);
  if (error) {
    return FileError(location, "but ", (folder / relative).string(), " cannot be opened (",
                     error.message(), "); put that file beside the model");
  }
  // In a Hugging Face cache the model and its data are both links into one other folder.
  if (!IsInside(path, fs::canonical(folder, error)) &&
      !IsInside(path, fs::canonical(model_path_, error).parent_path())) {
    return FileError(location, "a link that leads out of the model's folder; copy the file there");
  }
  // One file has many spellings.
  if (const auto found = files_.find(path.string()); found != files_.end()) return found->second;
  // Merely opening a device can have effects.
  if (!fs::is_regular_file(path, error)) return FileError(location, "which is not a regular file");
  absl::StatusOr<proto::FileImage> file = proto::FileImage::Map(path.string());
  if (!file.ok()) return FileError(location, "which cannot be read: ", file.status().message());
  if (IsLfsPointer(file->bytes())) {
    return FileError(location, "which is only a Git LFS pointer; fetch it with `git lfs pull`");
  }
  return files_[path.string()] = std::make_shared<const proto::FileImage>(*std::move(file));
}

}  // namespace pliant::onnx
