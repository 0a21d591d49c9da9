// Any bytes are refused, or give a plan that can be validated and previewed. No code is linked or
// run, since the code in a .pliant file is trusted.
#include <map>
#include <string>

#include "proto/file.h"
#include "runtime/plan/preview.h"
#include "shape_analysis/status.h"
#include "tests/fuzz/target.h"

namespace pliant::fuzz {
namespace {

constexpr int64_t kDimSizes[] = {0, 1, 7, 64, int64_t{1} << 31, INT64_MAX};

void PreviewAt(const proto::VerifiedFile& file, const Signature& signature, int64_t size) {
  std::map<std::string, int64_t> dims;
  for (const TensorSpec& input : signature.inputs) {
    for (const DimSpec& dim : input.dims) {
      if (!dim.size) dims[dim.text] = size;
    }
  }
  const absl::StatusOr<CallPreview> call = PreviewCall(file, dims, /*threads=*/1);
  if (!call.ok()) return;
  PLIANT_CHECK(call->output_dims.size() == signature.outputs.size());
  PLIANT_CHECK(call->arena_bytes >= 0 && call->peak_bytes >= call->arena_bytes);
}

void Load(absl::string_view bytes) {
  proto::VerifiedFile::FromBytes(bytes).IgnoreError();

  // A mutation never survives the checksums, so the contents are sealed again.
  proto::File contents;
  if (!contents.ParseFromArray(bytes.data(), bytes.size())) return;
  proto::Artifact artifact;
  artifact.program = std::move(*contents.mutable_program());
  artifact.weights = std::move(*contents.mutable_weights());
  const absl::StatusOr<std::string> sealed = proto::Serialize(artifact);
  if (!sealed.ok()) return;
  const absl::StatusOr<proto::VerifiedFile> file = proto::VerifiedFile::FromBytes(*sealed);
  if (!file.ok()) return;
  const absl::StatusOr<Signature> signature = ReadSignature(*file);
  if (!signature.ok()) return;
  for (const int64_t size : kDimSizes) PreviewAt(*file, *signature, size);
}

}  // namespace
}  // namespace pliant::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer about_bad_utf8;
  pliant::fuzz::Load({reinterpret_cast<const char*>(data), size});
  return 0;
}
