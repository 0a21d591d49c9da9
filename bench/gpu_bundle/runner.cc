// The program in the folder that scripts/gpu-bundle makes. It has the `check` and `bench` of
// `pliant`, for compiled models only, and the commands that let encoders travel without weights.
//
// The weights of bench/suites/models.h are random but the same each time, so a compiled encoder
// need keep only enough of each to tell which it was. What is left is its skeleton.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bench/suites/graph.h"
#include "bench/suites/models.h"
#include "proto/atomic_write.h"
#include "proto/file.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tools/commands/command.h"
#include "tools/flags/call_flags.h"
#include "tools/tensors/tensor_file.h"
#include "tools/text/escape.h"

namespace pliant::bench {
namespace {

namespace fs = std::filesystem;

// How much of each weight a skeleton keeps.
constexpr size_t kKeptBytes = 64;

// The batches and lengths at which results are recorded: within a tile, ragged, and whole tiles.
constexpr int64_t kRecordedShapes[][2] = {{1, 7}, {3, 77}, {2, 256}};

// The encoder that the first of `count` operands names.
absl::StatusOr<Transformer> FindEncoder(const tools::Arguments& arguments, size_t count) {
  if (arguments.operands().size() != count) {
    return tools::UsageError(absl::StrCat("expected ", count, " operands"));
  }
  const std::string& name = arguments.operands()[0];
  std::string names;
  for (const Transformer& encoder : {kTinyBert, kMiniLm, kBertBase}) {
    if (name == encoder.name) return encoder;
    absl::StrAppend(&names, " ", encoder.name);
  }
  return tools::UsageError(absl::StrCat("there is no encoder '", name, "', only", names));
}

proto::Artifact SkeletonOf(const proto::VerifiedFile& file) {
  proto::Artifact skeleton = {file.program()};
  for (const proto::Weight& weight : file.program().weights()) {
    absl::StrAppend(&skeleton.weights,
                    file.weights().substr(weight.offset(), weight.bytes()).substr(0, kKeptBytes));
  }
  return skeleton;
}

absl::StatusOr<proto::Artifact> WithWeights(const proto::Program& program, absl::string_view kept,
                                            const Transformer& encoder) {
  const Graph graph(TransformerModel(encoder).build);
  proto::Artifact whole = {program};
  uint64_t end = 0;
  for (const proto::Weight& weight : program.weights()) {
    end = std::max(end, weight.offset() + weight.bytes());
  }
  whole.weights.resize(end);
  for (const proto::Weight& weight : program.weights()) {
    absl::string_view bytes = kept.substr(0, std::min(weight.bytes(), kKeptBytes));
    kept.remove_prefix(bytes.size());
    for (const onnx_schema::TensorProto& tensor : graph.model().graph().initializer()) {
      const std::string& data = tensor.raw_data();
      if (data.size() == weight.bytes() &&
          data.compare(0, bytes.size(), bytes.data(), bytes.size()) == 0) {
        bytes = data;
      }
    }
    if (bytes.size() != weight.bytes()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the compiled model has a weight of ", weight.bytes(),
                       " bytes that is not one of ", encoder.name, "'s as it was generated"));
    }
    std::ranges::copy(bytes, whole.weights.data() + weight.offset());
  }
  return whole;
}

// Each row has its own tokens, and more padding than the one before.
absl::StatusOr<std::vector<tools::NamedTensor>> MakeTokens(const Transformer& encoder,
                                                           absl::Span<const int64_t> dims) {
  std::vector<tools::NamedTensor> inputs;
  for (const char* name : {"input_ids", "attention_mask", "token_type_ids"}) {
    PLIANT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(DType::kInt64, dims));
    inputs.push_back({name, std::move(tensor)});
  }
  const int64_t length = dims[1];
  for (int64_t i = 0; i < dims[0] * length; ++i) {
    inputs[0].tensor.elements<int64_t>()[i] = i * 7919 % encoder.vocabulary;
    inputs[1].tensor.elements<int64_t>()[i] = i % length < length / (1 + i / length) ? 1 : 0;
    inputs[2].tensor.elements<int64_t>()[i] = 2 * (i % length) / length;
  }
  return inputs;
}

absl::Status RecordDataSet(const Model& reference, absl::Span<const tools::NamedTensor> inputs,
                           const fs::path& folder) {
  PLIANT_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, reference.Run(tools::ViewsOf(inputs)));
  std::error_code ignored;  // Writing then says what is wrong.
  fs::create_directories(folder, ignored);
  for (size_t k = 0; k < inputs.size(); ++k) {
    PLIANT_RETURN_IF_ERROR(tools::WriteTensorFile(folder / absl::StrCat("input_", k, ".pb"),
                                                  tools::TensorFormat::kPb, inputs[k].name,
                                                  inputs[k].tensor.view()));
  }
  return tools::WriteTensorFile(folder / "output_0.pb", tools::TensorFormat::kPb, "",
                                outputs[0].view());
}

absl::Status Export(const tools::Arguments& arguments, std::ostream& /*out*/) {
  PLIANT_ASSIGN_OR_RETURN(const Transformer encoder, FindEncoder(arguments, 2));
  return proto::WriteAtomically(arguments.operands()[1],
                                Graph(TransformerModel(encoder).build).model().SerializeAsString());
}

absl::Status Pack(const tools::Arguments& arguments, std::ostream& /*out*/) {
  PLIANT_ASSIGN_OR_RETURN(const Transformer encoder, FindEncoder(arguments, 4));
  const fs::path folder = arguments.operands()[3];
  PLIANT_ASSIGN_OR_RETURN(const auto reference, Model::Load(arguments.operands()[2]));
  int number = 0;
  for (const auto& dims : kRecordedShapes) {
    PLIANT_ASSIGN_OR_RETURN(const auto inputs, MakeTokens(encoder, dims));
    PLIANT_RETURN_IF_ERROR(
        RecordDataSet(*reference, inputs, folder / absl::StrCat("test_data_set_", number++)));
  }

  PLIANT_ASSIGN_OR_RETURN(const auto file, proto::VerifiedFile::Open(arguments.operands()[1]));
  const proto::Artifact skeleton = SkeletonOf(file);
  PLIANT_ASSIGN_OR_RETURN(const proto::Artifact restored,
                          WithWeights(skeleton.program, skeleton.weights, encoder));
  if (restored.weights != file.weights()) {
    return absl::FailedPreconditionError("the compiled model's weights cannot be generated again");
  }
  PLIANT_RETURN_IF_ERROR(proto::WriteFile(skeleton, folder / "skeleton"));
  return proto::WriteAtomically(
      folder / "sizes.json",
      absl::StrFormat(R"({"layers": %d, "width": %d, "heads": %d, "hidden": %d, )"
                      R"("vocabulary": %d, "positions": %d})",
                      encoder.layers, encoder.width, encoder.heads, encoder.hidden,
                      encoder.vocabulary, encoder.positions));
}

absl::Status Restore(const tools::Arguments& arguments, std::ostream& /*out*/) {
  PLIANT_ASSIGN_OR_RETURN(const Transformer encoder, FindEncoder(arguments, 3));
  PLIANT_ASSIGN_OR_RETURN(const auto skeleton, proto::VerifiedFile::Open(arguments.operands()[1]));
  PLIANT_ASSIGN_OR_RETURN(const proto::Artifact whole,
                          WithWeights(skeleton.program(), skeleton.weights(), encoder));
  return proto::WriteFile(whole, arguments.operands()[2]);
}

absl::Status Execute(absl::Span<const std::string> words) {
  const tools::Command commands[] = {
      tools::CheckCommand(),
      tools::BenchCommand(),
      {.name = "export",
       .summary = "Write an encoder as an ONNX model",
       .usage = "ENCODER FILE",
       .run = Export},
      {.name = "pack",
       .summary = "Write an encoder's skeleton, its sizes, and the results of the CPU's model",
       .usage = "ENCODER GPU_MODEL CPU_MODEL DIR",
       .run = Pack},
      {.name = "restore",
       .summary = "Generate an encoder's weights, and write the compiled model again",
       .usage = "ENCODER SKELETON MODEL",
       .run = Restore}};
  std::string usage = "expected one of these commands:";
  for (const tools::Command& command : commands) {
    if (!words.empty() && words[0] == command.name) {
      PLIANT_ASSIGN_OR_RETURN(const auto arguments,
                              tools::Arguments::Parse(words.subspan(1), command.flags));
      return command.run(arguments, std::cout);
    }
    absl::StrAppend(&usage, "\n  ", command.name, " ", command.usage, "\n      ", command.summary);
  }
  return tools::UsageError(usage);
}

}  // namespace
}  // namespace pliant::bench

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const absl::Status status = pliant::bench::Execute(words);
  if (status.ok()) return 0;
  std::cerr << "error: " << pliant::tools::PrintableLines(status.message()) << '\n';
  return pliant::tools::IsUsageError(status) ? 2 : 1;
}
