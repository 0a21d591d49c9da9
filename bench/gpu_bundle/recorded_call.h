// A call of a transformer, with the result that it must give. Pliant and its peer both read it
// from a folder:
//
//   INPUT.npy          Each input, by its name
//   prompt/INPUT.npy   For a decoder, the inputs of the earlier call that fills its cache
//   expected.npy       The model's last output, of [batch, sequence, width or vocabulary]
#ifndef PLIANT_BENCH_GPU_BUNDLE_RECORDED_CALL_H_
#define PLIANT_BENCH_GPU_BUNDLE_RECORDED_CALL_H_

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/model.h"
#include "runtime/state/state.h"
#include "tools/tensors/tensor_file.h"

namespace pliant::bench {

struct RecordedCall {
  static absl::StatusOr<RecordedCall> Read(const std::filesystem::path& folder);
  absl::Status Write(const std::filesystem::path& folder) const;

  // A state of `model` that has seen the prompt, or null if there is no prompt.
  absl::StatusOr<std::unique_ptr<State>> RunPrompt(const Model& model) const;

  // The relative RMS error of the worst token's row of `result`. Padding is not compared. Each row
  // counts alone, because a few wrong ones would not move the error of a large batch.
  absl::StatusOr<double> ErrorOf(const TensorView& result) const;

  std::vector<tools::NamedTensor> prompt;
  std::vector<tools::NamedTensor> inputs;
  Tensor expected;
};

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_GPU_BUNDLE_RECORDED_CALL_H_
