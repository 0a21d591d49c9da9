#include "compiler/onnx/file/external_data.h"

#include <algorithm>
#include <climits>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/onnx/onnx.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"

namespace pliant::onnx {
namespace {

namespace fs = std::filesystem;
namespace schema = onnx_schema;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

enum Message { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor, kEntry };

// Every way from a model to the external data of a tensor.
constexpr struct Nesting {
  Message outer;
  int field;
  Message inner;
} kNestings[] = {
    {kModel, schema::ModelProto::kGraphFieldNumber, kGraph},
    {kModel, schema::ModelProto::kFunctionsFieldNumber, kFunction},
    {kFunction, schema::FunctionProto::kNodeFieldNumber, kNode},
    {kFunction, schema::FunctionProto::kAttributeProtoFieldNumber, kAttribute},
    {kGraph, schema::GraphProto::kNodeFieldNumber, kNode},
    {kGraph, schema::GraphProto::kInitializerFieldNumber, kTensor},
    {kGraph, schema::GraphProto::kSparseInitializerFieldNumber, kSparseTensor},
    {kNode, schema::NodeProto::kAttributeFieldNumber, kAttribute},
    {kAttribute, schema::AttributeProto::kTFieldNumber, kTensor},
    {kAttribute, schema::AttributeProto::kTensorsFieldNumber, kTensor},
    {kAttribute, schema::AttributeProto::kGFieldNumber, kGraph},
    {kAttribute, schema::AttributeProto::kGraphsFieldNumber, kGraph},
    {kAttribute, schema::AttributeProto::kSparseTensorFieldNumber, kSparseTensor},
    {kAttribute, schema::AttributeProto::kSparseTensorsFieldNumber, kSparseTensor},
    {kSparseTensor, schema::SparseTensorProto::kValuesFieldNumber, kTensor},
    {kSparseTensor, schema::SparseTensorProto::kIndicesFieldNumber, kTensor},
    {kTensor, schema::TensorProto::kExternalDataFieldNumber, kEntry},
};

// Reads up to the stream's limit. False if the encoding is damaged or nested too deeply.
bool Collect(CodedInputStream& stream, Message message, std::set<std::string>& locations) {
  if (message == kEntry) {
    schema::StringStringEntryProto entry;
    if (!entry.MergeFromCodedStream(&stream)) return false;
    if (entry.key() == "location") locations.insert(entry.value());
    return true;
  }
  while (const uint32_t tag = stream.ReadTag()) {
    const Nesting* nesting = std::ranges::find_if(kNestings, [&](const Nesting& one) {
      return one.outer == message &&
             tag == WireFormatLite::MakeTag(one.field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
    });
    if (nesting == std::end(kNestings)) {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int length = 0;
    if (!stream.ReadVarintSizeAsInt(&length) || !stream.IncrementRecursionDepth()) return false;
    const CodedInputStream::Limit outer = stream.PushLimit(length);
    if (!Collect(stream, nesting->inner, locations)) return false;
    stream.PopLimit(outer);
    stream.DecrementRecursionDepth();
  }
  return stream.ConsumedEntireMessage();
}

// Both paths are canonical.
bool IsInside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

bool IsLfsPointer(absl::string_view contents) {
  return absl::StartsWith(contents, "version https://git-lfs.");
}

std::set<std::string> ExternalLocations(absl::string_view model) {
  std::set<std::string> locations;
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(model.data()),
                          std::min<size_t>(model.size(), INT_MAX));
  Collect(stream, kModel, locations);
  return locations;
}

absl::Status ExternalFile::ReadInto(char* destination, size_t offset, size_t bytes) const {
  if (contents_) {
    contents_->copy(destination, bytes, offset);
    return absl::OkStatus();
  }
  const auto failure = [&](const absl::Status& cause) {
    return absl::Status(cause.code(), absl::StrCat("cannot be loaded: ", cause.message()));
  };
  const absl::StatusOr<proto::InputFile> file = proto::InputFile::Open(path_);
  if (!file.ok()) return failure(file.status());
  // No writer can set the time of the last change, as it can that of the last write.
  const struct stat& now = file->status();
  if (now.st_ino != status_.st_ino || now.st_size != status_.st_size ||
      now.st_ctim.tv_sec != status_.st_ctim.tv_sec ||
      now.st_ctim.tv_nsec != status_.st_ctim.tv_nsec) {
    return failure(absl::DataLossError(
        absl::StrCat("its external data changed while it was being read; try again once '", path_,
                     "' has been written")));
  }
  const absl::Status read = file->ReadInto(destination, offset, bytes);
  return read.ok() ? read : failure(read);
}

const ExternalFiles::File& ExternalFiles::Find(const std::string& location) {
  if (const auto found = by_location_.find(location); found != by_location_.end()) {
    return found->second;
  }
  return by_location_[location] = FindAnew(location);
}

ExternalFiles::File ExternalFiles::FindAnew(const std::string& location) {
  const auto refusal = [&](const auto&... parts) {
    return absl::InvalidArgumentError(
        absl::StrCat("keeps its data in '", location, "', ", parts...));
  };
  if (model_path_.empty()) {
    const auto given = in_memory_.find(location);
    if (given == in_memory_.end()) return refusal("but a model in memory has no folder");
    return std::make_shared<const ExternalFile>(given->second);
  }
  const fs::path relative = location;
  if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), fs::path("..")) != relative.end()) {
    return refusal("which is not a path inside the model's folder");
  }
  std::error_code error;
  const fs::path folder = fs::absolute(model_path_, error).parent_path();
  const fs::path path = fs::canonical(folder / relative, error);
  if (error) {
    return refusal("but ", (folder / relative).string(), " cannot be opened (", error.message(),
                   "); put that file beside the model");
  }
  // In a Hugging Face cache the model and its data are both links into one other folder.
  if (!IsInside(path, fs::canonical(folder, error)) &&
      !IsInside(path, fs::canonical(model_path_, error).parent_path())) {
    return refusal("a link that leads out of the model's folder; copy the file there");
  }
  // One file has many spellings.
  if (const auto found = by_path_.find(path.string()); found != by_path_.end()) {
    return found->second;
  }
  // Merely opening a device can have effects.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return refusal("which is not a regular file");
  }
  const absl::StatusOr<proto::InputFile> file = proto::InputFile::Open(path.string());
  const absl::StatusOr<std::string> start =
      file.ok() ? file->ReadStart(kTellingBytes) : file.status();
  if (!start.ok()) return refusal("which cannot be read: ", start.status().message());
  if (IsLfsPointer(*start)) {
    return refusal("which is only a Git LFS pointer; fetch it with `git lfs pull`");
  }
  return by_path_[path.string()] = std::make_shared<const ExternalFile>(*file);
}

}  // namespace pliant::onnx
