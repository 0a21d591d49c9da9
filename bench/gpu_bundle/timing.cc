// Checks and times recorded calls, with their inputs and their result in the GPU's memory, or
// with --host in the host's. A time is from the start of a call until it returns with its work
// done, by the host's clock.
#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bench/gpu_bundle/commands.h"
#include "bench/gpu_bundle/recorded_call.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "ral/cpu/workers.h"
#include "ral/driver.h"
#include "shape_analysis/status.h"
#include "tools/bench/measure.h"

namespace pliant::bench {
namespace {

namespace fs = std::filesystem;

constexpr tools::Flag kSecondsFlag = {"--seconds", "S", "How long to go on calling (default 1)."};
constexpr tools::Flag kFileFlag = {"--file", "NAME", "The compiled model (default model.pliant)."};
constexpr tools::Flag kToleranceFlag = {
    "--tolerance", "ERROR", "The greatest relative RMS error of a token's row (default 0.02)."};

constexpr tools::Flag kHostFlag = {"--host", "",
                                   "Keep the tensors on the host, as any target can."};
constexpr tools::Flag kTargetFlag = {"--target", "NAME", "The kind of device (default cuda)."};

void Print(llvm::json::Object figures, std::ostream& out) {
  out << llvm::formatv("{0}", llvm::json::Value(std::move(figures))).str() << '\n';
}

// The first device of a kind, as a caller with memory of its own has it.
struct Gpu {
  static absl::StatusOr<Gpu> Open(const std::string& target) {
    const ral::Driver* driver = ral::FindDriver(target);
    if (driver == nullptr) return tools::UsageError("there is no such target");
    Gpu gpu;
    PLIANT_ASSIGN_OR_RETURN(gpu.device,
                            driver->open({.host = {std::make_shared<ral::cpu::Workers>(1)}}));
    PLIANT_ASSIGN_OR_RETURN(gpu.stream, gpu.device->CreateStream());
    return gpu;
  }

  absl::Status Wait() const { return stream->Synchronize().status(); }

  std::unique_ptr<ral::Device> device;
  std::unique_ptr<ral::Stream> stream;
};

// What `time` and `stream` both start from.
struct Subject {
  static absl::StatusOr<Subject> Load(const tools::Arguments& arguments) {
    Subject subject;
    PLIANT_ASSIGN_OR_RETURN(const auto seconds, arguments.PositiveNumber(kSecondsFlag.name));
    PLIANT_ASSIGN_OR_RETURN(const auto tolerance, arguments.PositiveNumber(kToleranceFlag.name));
    subject.seconds = seconds.value_or(1);
    subject.tolerance = tolerance.value_or(0.02);
    subject.folder = arguments.operands()[0];
    subject.on_device = !arguments.Has(kHostFlag.name);
    PLIANT_ASSIGN_OR_RETURN(subject.gpu, Gpu::Open(subject.on_device ? "cuda" : "cpu"));
    const std::string file = arguments.Text(kFileFlag.name).value_or("model.pliant");
    PLIANT_ASSIGN_OR_RETURN(subject.model, Model::Load(subject.folder / file));
    return subject;
  }

  fs::path folder;
  double seconds = 0;
  double tolerance = 0;
  bool on_device = true;
  Gpu gpu;  // Holds the tensors.
  std::unique_ptr<Model> model;
};

// A recorded call that is ready to be made any number of times.
class DeviceCall {
 public:
  // `subject` must outlive the call. Only a decoder's prompt is run here.
  static absl::StatusOr<std::unique_ptr<DeviceCall>> Load(const Subject& subject,
                                                          const std::string& name) {
    std::unique_ptr<DeviceCall> call(new DeviceCall(subject, name));
    PLIANT_ASSIGN_OR_RETURN(call->recorded_, RecordedCall::Read(subject.folder / "calls" / name));
    PLIANT_RETURN_IF_ERROR(call->PlaceTensors());
    PLIANT_ASSIGN_OR_RETURN(call->state_, call->recorded_.RunPrompt(*subject.model));
    if (call->state_ != nullptr) {
      PLIANT_ASSIGN_OR_RETURN(call->past_, call->state_->Length());
    }
    return call;
  }

  // Returns the seconds that it took. A decoder first forgets the token of the last call.
  absl::StatusOr<double> Run(RunOptions options = {}) {
    options.output_buffers = buffers_;
    options.state = state_.get();
    options.last_position = state_ != nullptr;
    if (state_ != nullptr) PLIANT_RETURN_IF_ERROR(state_->Truncate(past_));
    const tools::Stopwatch stopwatch;
    PLIANT_RETURN_IF_ERROR(subject_.model->RunByPosition(inputs_, outputs_, options));
    return stopwatch.seconds();
  }

  // Makes at least one call.
  absl::StatusOr<tools::Latency> RunFor(double seconds) {
    std::vector<double> samples;
    for (const tools::Stopwatch stopwatch; samples.empty() || stopwatch.seconds() < seconds;) {
      PLIANT_ASSIGN_OR_RETURN(samples.emplace_back(), Run());
    }
    return tools::Summarize(std::move(samples));
  }

  // Returns the error of the last call's result, and fails if that is beyond the tolerance.
  absl::StatusOr<double> Check() {
    const Tensor& output = outputs_.back();
    PLIANT_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(output.dtype(), output.dims()));
    PLIANT_RETURN_IF_ERROR(subject_.gpu.stream->Copy(ral::CopyKind::kDeviceToHost, result.data(),
                                                     buffers_.back().data, result.bytes()));
    PLIANT_RETURN_IF_ERROR(Poison());
    PLIANT_ASSIGN_OR_RETURN(const double error, recorded_.ErrorOf(result.view()));
    if (error <= subject_.tolerance) return error;
    return absl::FailedPreconditionError(absl::StrFormat(
        "the result of %s is wrong: a row differs from the CPU's by %.3g of its RMS", name_,
        error));
  }

 private:
  DeviceCall(const Subject& subject, std::string name)
      : subject_(subject), name_(std::move(name)) {}

  absl::Status PlaceTensors() {
    ral::Device& device = *subject_.gpu.device;
    const Signature& signature = subject_.model->signature();
    for (const TensorSpec& spec : signature.inputs) {
      TensorView& view = inputs_.emplace_back();
      const auto given = std::ranges::find(recorded_.inputs, spec.name, &tools::NamedTensor::name);
      if (given == recorded_.inputs.end()) continue;  // The state has it.
      view = given->tensor.view();
      PLIANT_ASSIGN_OR_RETURN(memory_.emplace_back(), device.Import(view.data, view.bytes));
      view.data = memory_.back()->address();
      view.on_device = subject_.on_device;
    }
    PLIANT_ASSIGN_OR_RETURN(memory_.emplace_back(), device.Allocate(recorded_.expected.bytes()));
    buffers_.resize(signature.outputs.size());
    buffers_.back() = {memory_.back()->address(), recorded_.expected.bytes(), subject_.on_device};
    return Poison();
  }

  // Fills the result with NaN, so that the next check notices whatever no call has written.
  absl::Status Poison() {
    const OutputBuffer& result = buffers_.back();
    PLIANT_RETURN_IF_ERROR(subject_.gpu.stream->Fill(result.data, 0xFF, result.capacity));
    return subject_.gpu.Wait();
  }

  const Subject& subject_;
  const std::string name_;
  RecordedCall recorded_;
  std::vector<std::unique_ptr<ral::Buffer>> memory_;
  std::vector<TensorView> inputs_;
  std::vector<OutputBuffer> buffers_;
  std::vector<Tensor> outputs_;
  std::unique_ptr<State> state_;
  int64_t past_ = 0;
};

// The seconds of one call by each kind and version of kernel.
absl::StatusOr<llvm::json::Object> Profile(DeviceCall& call) {
  std::map<std::string, double> seconds;
  const auto add = [&](const KernelProfile& kernel) {
    seconds[absl::StrCat(kernel.kind, ": ", kernel.version)] += kernel.seconds;
  };
  PLIANT_RETURN_IF_ERROR(call.Run({.profile = add}).status());
  llvm::json::Object kernels;
  for (const auto& [name, total] : seconds) kernels[name] = total;
  return kernels;
}

absl::Status Time(const tools::Arguments& arguments, std::ostream& out) {
  if (arguments.operands().size() != 2) return tools::UsageError("expected FOLDER and CALL");
  PLIANT_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  PLIANT_ASSIGN_OR_RETURN(const auto call, DeviceCall::Load(subject, arguments.operands()[1]));
  PLIANT_RETURN_IF_ERROR(call->Run().status());
  PLIANT_RETURN_IF_ERROR(call->Check().status());
  PLIANT_RETURN_IF_ERROR(call->RunFor(subject.seconds / 5).status());
  PLIANT_ASSIGN_OR_RETURN(const tools::Latency latency, call->RunFor(subject.seconds));
  // A repeated call need not be launched as the first was, so it is checked too.
  PLIANT_ASSIGN_OR_RETURN(const double error, call->Check());
  PLIANT_ASSIGN_OR_RETURN(llvm::json::Object kernels, Profile(*call));
  Print(llvm::json::Object{{"seconds", latency.median},
                           {"least_seconds", latency.min},
                           {"runs", latency.runs},
                           {"row_error", error},
                           {"kernel_seconds", std::move(kernels)}},
        out);
  return absl::OkStatus();
}

absl::Status Stream(const tools::Arguments& arguments, std::ostream& out) {
  const absl::Span<const std::string> operands = arguments.operands();
  if (operands.size() < 3) return tools::UsageError("expected FOLDER, LARGEST and a CALL");
  PLIANT_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  PLIANT_ASSIGN_OR_RETURN(const auto largest, DeviceCall::Load(subject, operands[1]));
  std::vector<std::unique_ptr<DeviceCall>> calls;
  for (const std::string& name : operands.subspan(2)) {
    PLIANT_ASSIGN_OR_RETURN(calls.emplace_back(), DeviceCall::Load(subject, name));
  }
  PLIANT_RETURN_IF_ERROR(largest->Run().status());
  PLIANT_ASSIGN_OR_RETURN(double worst, largest->Check());

  // Checking leaves the GPU idle, so each pass starts by bringing its clocks up again.
  const auto pass = [&](const auto& time_one) -> absl::StatusOr<double> {
    PLIANT_RETURN_IF_ERROR(largest->RunFor(subject.seconds / 2).status());
    double total = 0;
    for (const auto& call : calls) {
      PLIANT_ASSIGN_OR_RETURN(const double seconds, time_one(*call));
      total += seconds;
    }
    for (const auto& call : calls) {
      PLIANT_ASSIGN_OR_RETURN(const double error, call->Check());
      worst = std::max(worst, error);
    }
    return total / calls.size();
  };
  const auto once = [](DeviceCall& call) { return call.Run(); };
  const auto repeatedly = [&](DeviceCall& call) -> absl::StatusOr<double> {
    PLIANT_RETURN_IF_ERROR(call.Run().status());
    PLIANT_ASSIGN_OR_RETURN(const auto latency, call.RunFor(subject.seconds / calls.size()));
    return latency.median;
  };
  PLIANT_ASSIGN_OR_RETURN(const double fresh, pass(once));
  PLIANT_ASSIGN_OR_RETURN(const double repeated, pass(repeatedly));
  Print(
      llvm::json::Object{{"seconds", fresh}, {"repeated_seconds", repeated}, {"row_error", worst}},
      out);
  return absl::OkStatus();
}

// The bandwidth is that of the best of several trials, and counts the bytes read and written.
absl::Status Device(const tools::Arguments& arguments, std::ostream& out) {
  constexpr int kTrials = 10;
  constexpr int kCopies = 8;  // In one trial, so that waiting is a small part of it
  PLIANT_ASSIGN_OR_RETURN(const auto given, arguments.Bytes("--bytes"));
  const int64_t bytes = given.value_or(int64_t{1} << 30);
  PLIANT_ASSIGN_OR_RETURN(const Gpu gpu,
                          Gpu::Open(arguments.Text(kTargetFlag.name).value_or("cuda")));
  PLIANT_ASSIGN_OR_RETURN(const auto from, gpu.device->Allocate(bytes));
  PLIANT_ASSIGN_OR_RETURN(const auto to, gpu.device->Allocate(bytes));
  PLIANT_RETURN_IF_ERROR(gpu.stream->Fill(from->address(), 0x5A, bytes));
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const tools::Stopwatch stopwatch;
    for (int copy = 0; copy < kCopies; ++copy) {
      PLIANT_RETURN_IF_ERROR(
          gpu.stream->Copy(ral::CopyKind::kDeviceToDevice, to->address(), from->address(), bytes));
    }
    PLIANT_RETURN_IF_ERROR(gpu.Wait());
    best = std::max(best, 2.0 * kCopies * bytes / stopwatch.seconds());
  }
  Print(llvm::json::Object{{"bytes_per_second", best},
                           {"name", gpu.device->properties().name},
                           {"is_software", gpu.device->properties().is_software},
                           {"has_cublas", gpu.device->properties().has_matmul}},
        out);
  return absl::OkStatus();
}

}  // namespace

tools::Command DeviceCommand() {
  return {.name = "device",
          .usage = "[FLAG]...",
          .flags = {{"--bytes", "BYTES", "The size of each copy (default 1G)."}, kTargetFlag},
          .run = Device};
}

tools::Command TimeCommand() {
  return {.name = "time",
          .usage = "FOLDER CALL [FLAG]...",
          .flags = {kFileFlag, kHostFlag, kSecondsFlag, kToleranceFlag},
          .run = Time};
}

tools::Command StreamCommand() {
  return {.name = "stream",
          .usage = "FOLDER LARGEST CALL... [FLAG]...",
          .flags = {kFileFlag, kHostFlag, kSecondsFlag, kToleranceFlag},
          .run = Stream};
}

}  // namespace pliant::bench
