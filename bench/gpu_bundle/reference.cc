// Makes the models that the bundle times, and their expected results, on the GPU's own machine.
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bench/gpu_bundle/commands.h"
#include "bench/gpu_bundle/recorded_call.h"
#include "bench/suites/graph.h"
#include "bench/suites/models.h"
#include "compiler/compile.h"
#include "proto/atomic_write.h"
#include "shape_analysis/status.h"
#include "tools/flags/call_flags.h"
#include "tools/tensors/elements.h"

namespace pliant::bench {
namespace {

namespace fs = std::filesystem;

// The model that the operands MODEL FOLDER name.
absl::StatusOr<Transformer> FindModel(const tools::Arguments& arguments) {
  if (arguments.operands().size() != 2) return tools::UsageError("expected MODEL and FOLDER");
  const std::string& name = arguments.operands()[0];
  std::string names;
  for (const Transformer& model : {kTinyBert, kMiniLm, kBertBase, kTinyLlama, kLlama1B}) {
    if (name == model.name) return model;
    absl::StrAppend(&names, " ", model.name);
  }
  return tools::UsageError(absl::StrCat("there is no model '", name, "', only", names));
}

absl::Status Export(const tools::Arguments& arguments, std::ostream& /*out*/) {
  PLIANT_ASSIGN_OR_RETURN(const Transformer model, FindModel(arguments));
  const fs::path folder = arguments.operands()[1];
  std::error_code ignored;  // Writing then says what is wrong.
  fs::create_directories(folder, ignored);

  Graph graph(TransformerModel(model).build, DType::kFloat16);
  const fs::path weights = folder / "weights.bin";
  std::ofstream file(weights, std::ios::binary);
  graph.MoveWeights(file, weights.filename());
  if (!file.flush()) return absl::ErrnoToStatus(errno, "cannot write " + weights.string());
  PLIANT_RETURN_IF_ERROR(
      proto::WriteAtomically(folder / "model.onnx", graph.model().SerializeAsString()));
  return proto::WriteAtomically(
      folder / "sizes.json",
      absl::StrFormat(R"({"layers": %d, "width": %d, "heads": %d, "key_heads": %d, "hidden": %d, )"
                      R"("vocabulary": %d, "positions": %d, "matrix_elements": %d})",
                      model.layers, model.width, model.heads, model.key_heads, model.hidden,
                      model.vocabulary, model.positions, model.MatrixElements()));
}

// The inputs for the positions from `first` on, in rows that are padded to the longest.
absl::StatusOr<std::vector<tools::NamedTensor>> MakeTokens(const Transformer& model,
                                                           absl::Span<const int64_t> lengths,
                                                           int64_t first = 0) {
  const int64_t end = std::ranges::max(lengths);
  std::vector<tools::NamedTensor> inputs;
  const auto add = [&](const char* name, int64_t begin, auto element) -> absl::Status {
    PLIANT_ASSIGN_OR_RETURN(Tensor tensor,
                            Tensor::Allocate(DType::kInt64, {std::ssize(lengths), end - begin}));
    int64_t* next = tensor.elements<int64_t>().data();
    for (int64_t row = 0; row < std::ssize(lengths); ++row) {
      for (int64_t position = begin; position < end; ++position) *next++ = element(row, position);
    }
    inputs.push_back({name, std::move(tensor)});
    return absl::OkStatus();
  };
  const auto id = [&](int64_t row, int64_t at) {
    return (row * end + at) * 7919 % model.vocabulary;
  };
  const auto is_token = [&](int64_t row, int64_t at) { return at < lengths[row] ? 1 : 0; };
  const auto position = [](int64_t /*row*/, int64_t at) { return at; };
  const auto type = [&](int64_t row, int64_t at) { return 2 * at >= lengths[row] ? 1 : 0; };
  PLIANT_RETURN_IF_ERROR(add("input_ids", first, id));
  PLIANT_RETURN_IF_ERROR(add("attention_mask", 0, is_token));
  PLIANT_RETURN_IF_ERROR(model.is_decoder() ? add("position_ids", first, position)
                                            : add("token_type_ids", first, type));
  return inputs;
}

absl::StatusOr<RecordedCall> MakeCall(const Transformer& model, const Model& reference,
                                      absl::Span<const int64_t> lengths) {
  if (std::ranges::min(lengths) == 0 || (model.is_decoder() && lengths.size() > 1)) {
    return tools::UsageError("lengths must be positive, and a decoder takes only one");
  }
  RecordedCall call;
  if (model.is_decoder()) {
    PLIANT_ASSIGN_OR_RETURN(call.prompt, MakeTokens(model, lengths));
    PLIANT_ASSIGN_OR_RETURN(call.inputs, MakeTokens(model, {lengths[0] + 1}, lengths[0]));
  } else {
    PLIANT_ASSIGN_OR_RETURN(call.inputs, MakeTokens(model, lengths));
  }
  PLIANT_ASSIGN_OR_RETURN(const std::unique_ptr<State> state, call.RunPrompt(reference));
  PLIANT_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                          reference.Run(tools::ViewsOf(call.inputs), {.state = state.get()}));
  call.expected = std::move(outputs.back());
  const TensorView expected = call.expected.view();
  for (int64_t i = 0; i < call.expected.element_count(); ++i) {
    // A NaN would match a NaN, and so also an output that was never written.
    if (!std::isfinite(tools::ElementValue(expected, i))) {
      return absl::FailedPreconditionError("the CPU's result is not finite");
    }
  }
  return call;
}

absl::StatusOr<std::unique_ptr<Model>> CompileForCpu(const fs::path& onnx) {
  // Skipping padding is among the things to be checked, so the reference must not do it too.
  PLIANT_ASSIGN_OR_RETURN(const proto::Artifact artifact,
                          Compile(onnx, {.skip_padding = SkipPadding::kNever}));
  PLIANT_ASSIGN_OR_RETURN(const auto file, proto::VerifiedFile::FromArtifact(artifact));
  return Model::LoadVerified(file);
}

absl::Status Record(const tools::Arguments& arguments, std::ostream& /*out*/) {
  PLIANT_ASSIGN_OR_RETURN(const Transformer model, FindModel(arguments));
  PLIANT_ASSIGN_OR_RETURN(const auto calls, tools::ParseDimFlags(arguments.Values("--call")));
  const fs::path folder = arguments.operands()[1];
  PLIANT_ASSIGN_OR_RETURN(const auto reference, CompileForCpu(folder / "model.onnx"));
  for (const tools::DimFlag& wanted : calls) {
    PLIANT_ASSIGN_OR_RETURN(const RecordedCall call, MakeCall(model, *reference, wanted.sizes));
    PLIANT_RETURN_IF_ERROR(call.Write(folder / "calls" / wanted.name));
  }
  return absl::OkStatus();
}

}  // namespace

tools::Command ExportCommand() {
  return {.name = "export", .usage = "MODEL FOLDER", .run = Export};
}

tools::Command RecordCommand() {
  return {.name = "record",
          .usage = "MODEL FOLDER [FLAG]...",
          .flags = {{"--call", "NAME=N,...",
                     "A batch of sequences of these lengths, or a decoder's next token after N.",
                     true}},
          .run = Record};
}

}  // namespace pliant::bench
