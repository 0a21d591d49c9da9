#include "bench/gpu_bundle/recorded_call.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"
#include "tools/flags/call_flags.h"
#include "tools/tensors/compare.h"
#include "tools/tensors/elements.h"

namespace pliant::bench {
namespace {

namespace fs = std::filesystem;

constexpr char kExpectedFile[] = "expected.npy";
constexpr char kPromptFolder[] = "prompt";

// A folder that is missing has none.
absl::StatusOr<std::vector<tools::NamedTensor>> ReadInputs(const fs::path& folder) {
  std::vector<tools::NamedTensor> inputs;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const fs::path& path = it->path();
    if (path.extension() != ".npy" || path.filename() == kExpectedFile) continue;
    PLIANT_ASSIGN_OR_RETURN(tools::NamedTensor input, tools::ReadTensorFile(path));
    inputs.push_back({path.stem(), std::move(input.tensor)});
  }
  return inputs;
}

absl::Status WriteArray(const fs::path& path, const Tensor& tensor) {
  std::error_code ignored;  // Writing then says what is wrong.
  fs::create_directories(path.parent_path(), ignored);
  return tools::WriteTensorFile(path, tools::TensorFormat::kNpy, "", tensor.view());
}

TensorView RowOf(const TensorView& tensor, int64_t row) {
  const size_t bytes = tensor.dims.back() * ElementBytes(tensor.dtype);
  return {tensor.dtype, tensor.dims.last(1), static_cast<const char*>(tensor.data) + row * bytes,
          bytes};
}

}  // namespace

absl::StatusOr<RecordedCall> RecordedCall::Read(const fs::path& folder) {
  RecordedCall call;
  PLIANT_ASSIGN_OR_RETURN(tools::NamedTensor result, tools::ReadTensorFile(folder / kExpectedFile));
  call.expected = std::move(result.tensor);
  PLIANT_ASSIGN_OR_RETURN(call.inputs, ReadInputs(folder));
  PLIANT_ASSIGN_OR_RETURN(call.prompt, ReadInputs(folder / kPromptFolder));
  return call;
}

absl::Status RecordedCall::Write(const fs::path& folder) const {
  for (const auto& [name, tensor] : inputs) {
    PLIANT_RETURN_IF_ERROR(WriteArray(folder / (name + ".npy"), tensor));
  }
  for (const auto& [name, tensor] : prompt) {
    PLIANT_RETURN_IF_ERROR(WriteArray(folder / kPromptFolder / (name + ".npy"), tensor));
  }
  return WriteArray(folder / kExpectedFile, expected);
}

absl::StatusOr<std::unique_ptr<State>> RecordedCall::RunPrompt(const Model& model) const {
  if (prompt.empty()) return nullptr;
  PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<State> state, State::Create(model));
  PLIANT_RETURN_IF_ERROR(
      model.Run(tools::ViewsOf(prompt), {.state = state.get(), .last_position = true}).status());
  return state;
}

absl::StatusOr<double> RecordedCall::ErrorOf(const TensorView& result) const {
  if (result.dtype != expected.dtype() || result.dims != expected.dims()) {
    return absl::FailedPreconditionError(absl::StrCat("the result is ", tools::TypeText(result),
                                                      ", not ", tools::TypeText(expected.view())));
  }
  const auto mask = std::ranges::find(inputs, "attention_mask", &tools::NamedTensor::name);
  const int64_t rows = expected.element_count() / expected.dims().back();
  if (mask == inputs.end() || mask->tensor.elements<int64_t>().size() < rows) {
    return absl::FailedPreconditionError("the call has no attention_mask that covers its result");
  }
  // A decoder's mask also covers its prompt.
  const absl::Span<const int64_t> is_token = mask->tensor.elements<int64_t>().last(rows);
  double worst = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (is_token[row] == 0) continue;
    PLIANT_ASSIGN_OR_RETURN(
        const tools::Deviation deviation,
        tools::MeasureDeviation(RowOf(result, row), RowOf(expected.view(), row)));
    worst = std::max(worst, deviation.relative_rms);
  }
  return worst;
}

}  // namespace pliant::bench
