#include "bench/suites/harness.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "bench/suites/graph.h"
#include "compiler/compile.h"
#include "compiler/onnx/source.h"
#include "shape_analysis/status.h"
#include "tools/bench/measure.h"
#include "tools/flags/call_flags.h"

namespace pliant::bench {
namespace {

absl::StatusOr<proto::VerifiedFile> CompileRecipe(const Recipe& recipe, const std::string& level) {
  const std::string bytes = Graph(recipe.build).model().SerializeAsString();
  PLIANT_ASSIGN_OR_RETURN(onnx::Source source, onnx::Source::InMemory(bytes));
  PLIANT_ASSIGN_OR_RETURN(
      const proto::Artifact artifact,
      Compile(source, {.cpu_levels = {level}, .skip_padding = recipe.skip_padding}));
  return proto::VerifiedFile::FromArtifact(artifact);
}

// The first elements of `tensors`, as the inputs of a call at `shape`.
class InputViews {
 public:
  InputViews(const Signature& signature, const std::vector<tools::NamedTensor>& tensors,
             const tools::Shape& shape)
      : dims_(tensors.size()) {
    const std::map<std::string, int64_t> sizes(shape.begin(), shape.end());
    for (size_t i = 0; i < tensors.size(); ++i) {
      const TensorSpec& input = signature.inputs[i];
      for (const DimSpec& dim : input.dims) {
        dims_[i].push_back(dim.size ? *dim.size : sizes.at(dim.text));
      }
      const size_t bytes = TensorBytes(input.dtype, dims_[i]).value();
      PLIANT_CHECK(bytes <= tensors[i].tensor.bytes());
      views_.push_back({input.dtype, dims_[i], tensors[i].tensor.data(), bytes});
    }
  }
  InputViews(const InputViews&) = delete;

  absl::Span<const TensorView> get() const { return views_; }

 private:
  std::vector<std::vector<int64_t>> dims_;
  std::vector<TensorView> views_;
};

void PadRows(absl::Span<const int64_t> lengths, std::vector<tools::NamedTensor>& inputs) {
  const auto found = std::ranges::find(inputs, "attention_mask", &tools::NamedTensor::name);
  PLIANT_CHECK(found != inputs.end());
  const absl::Span<int64_t> mask = found->tensor.elements<int64_t>();
  const size_t width = mask.size() / lengths.size();
  for (size_t row = 0; row < lengths.size(); ++row) {
    std::ranges::fill(mask.subspan(row * width, width).subspan(lengths[row]), 0);
  }
}

absl::StatusOr<double> TimeOneCall(const Model& model, const InputViews& inputs) {
  std::vector<Tensor> outputs;
  const tools::Stopwatch stopwatch;
  PLIANT_RETURN_IF_ERROR(model.RunByPosition(inputs.get(), outputs));
  outputs.clear();
  return stopwatch.seconds();
}

Work MeanWork(const std::vector<Call>& calls) {
  Work mean = {.limit = calls.front().work.limit};
  for (const Call& call : calls) {
    mean.tokens += call.work.tokens / calls.size();
    mean.flops += call.work.flops / calls.size();
    mean.bytes += call.work.bytes / calls.size();
  }
  return mean;
}

}  // namespace

void Harness::AddProbe(Limit limit, int threads) {
  const auto body = [=, this](benchmark::State& state, int count) {
    double best = 0;
    while (state.KeepRunning()) {
      PLIANT_ASSIGN_OR_RETURN(const double rate, MeasureLimit(limit, level_, count));
      best = std::max(best, rate);
    }
    state.counters[UnitOf(limit)] = best;
    limits_[{limit, count}] = std::max(limits_[{limit, count}], best);
    return absl::OkStatus();
  };
  // The probe times itself. UseRealTime would change only the name, which scripts rely on.
  Add(absl::StrCat("Machine/", NameOf(limit)), threads, body)->Unit(benchmark::kMillisecond);
}

void Harness::AddRepeated(const std::string& name, const Recipe& recipe, const Call& call,
                          Api api) {
  for (const int threads : threads_) {
    Add(name, threads, [=, this](benchmark::State& state, int count) {
      return TimeRepeated(state, count, recipe, call, api);
    })->UseRealTime();
  }
}

void Harness::AddStream(const std::string& name, const Recipe& recipe, const tools::Shape& largest,
                        const std::vector<Call>& calls) {
  for (const int threads : threads_) {
    Add(name, threads, [=, this](benchmark::State& state, int count) {
      return TimeStream(state, count, recipe, largest, calls);
    })->UseRealTime();
  }
}

benchmark::internal::Benchmark* Harness::Add(const std::string& name, int threads,
                                             const Body& body) {
  const auto run = [=, this](benchmark::State& state) {
    const absl::Status status = body(state, threads);
    if (status.ok()) return;
    has_failed_ = true;
    state.SkipWithError(std::string(status.message()).c_str());
  };
  return benchmark::RegisterBenchmark(absl::StrCat(name, "/threads:", threads).c_str(), run)
      ->Unit(benchmark::kMicrosecond);
}

absl::Status Harness::TimeRepeated(benchmark::State& state, int threads, const Recipe& recipe,
                                   const Call& call, Api api) {
  const auto key = std::tuple(recipe.name, threads, call.shape, call.lengths);
  if (!warm_ || key != warm_key_) {
    warm_.reset();
    PLIANT_ASSIGN_OR_RETURN(warm_, LoadAndWarm(recipe, threads, call));
    warm_key_ = key;
  }
  const Model& model = *warm_->model;
  const std::vector<NamedInput> named = tools::ViewsOf(warm_->inputs);
  const InputViews inputs(model.signature(), warm_->inputs, call.shape);
  std::vector<Tensor> outputs;
  // A call's outputs are made while the last one's live, so the second call has new pages too.
  while (warm_->calls++ < 2) PLIANT_RETURN_IF_ERROR(model.RunByPosition(inputs.get(), outputs));
  const tools::Stopwatch stopwatch;
  while (state.KeepRunning()) {
    PLIANT_RETURN_IF_ERROR(api == Api::kByName ? model.Run(named).status()
                                               : model.RunByPosition(inputs.get(), outputs));
  }
  return SetCounters(state, model, call.work, stopwatch.seconds() / state.iterations());
}

absl::Status Harness::TimeStream(benchmark::State& state, int threads, const Recipe& recipe,
                                 const tools::Shape& largest, const std::vector<Call>& calls) {
  warm_.reset();
  Warm warm;
  double seconds = 0;
  std::vector<double> ratios;
  while (state.KeepRunningBatch(std::ssize(calls))) {
    state.PauseTiming();
    warm = {};
    PLIANT_ASSIGN_OR_RETURN(warm, LoadAndWarm(recipe, threads, {.shape = largest}));
    for (const Call& call : calls) {
      const InputViews inputs(warm.model->signature(), warm.inputs, call.shape);
      state.ResumeTiming();
      PLIANT_ASSIGN_OR_RETURN(const double first, TimeOneCall(*warm.model, inputs));
      state.PauseTiming();
      PLIANT_ASSIGN_OR_RETURN(const double repeated, TimeOneCall(*warm.model, inputs));
      seconds += first;
      ratios.push_back(first / repeated);
    }
    state.ResumeTiming();
  }
  state.counters["first/repeated"] = tools::Summarize(ratios).median;
  return SetCounters(state, *warm.model, MeanWork(calls), seconds / ratios.size());
}

absl::Status Harness::SetCounters(benchmark::State& state, const Model& model, const Work& work,
                                  double seconds) {
  if (work.tokens > 0) state.counters["tokens/s"] = work.tokens / seconds;
  if (work.flops > 0) state.counters["GFLOP/s"] = work.flops * 1e-9 / seconds;
  if (work.bytes > 0) state.counters["GB/s"] = work.bytes * 1e-9 / seconds;
  if (!work.limit) return absl::OkStatus();
  double& best = limits_[{*work.limit, model.threads()}];
  if (best == 0) {
    PLIANT_ASSIGN_OR_RETURN(best, MeasureLimit(*work.limit, model.code_level(), model.threads()));
  }
  const double share = state.counters.at(UnitOf(*work.limit)) / best;
  state.counters[absl::StrCat("%", NameOf(*work.limit))] = 100 * share;
  return absl::OkStatus();
}

absl::StatusOr<Harness::Warm> Harness::LoadAndWarm(const Recipe& recipe, int threads,
                                                   const Call& call) {
  if (!compiled_.contains(recipe.name)) compiled_[recipe.name] = CompileRecipe(recipe, level_);
  const absl::StatusOr<proto::VerifiedFile>& file = compiled_.at(recipe.name);
  PLIANT_RETURN_IF_ERROR(file.status());
  Warm warm;
  PLIANT_ASSIGN_OR_RETURN(warm.model, Model::LoadVerified(*file, {.threads = threads}));
  PLIANT_ASSIGN_OR_RETURN(warm.inputs, tools::MakeInputs(*warm.model, call.shape, {}));
  if (!call.lengths.empty()) PadRows(call.lengths, warm.inputs);
  PLIANT_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                          warm.model->Run(tools::ViewsOf(warm.inputs)));
  for (const Tensor& output : outputs) {
    if (!std::ranges::all_of(output.elements<float>(), [](float x) { return std::isfinite(x); })) {
      return absl::InternalError("an output of " + recipe.name + " is not finite");
    }
  }
  return warm;
}

}  // namespace pliant::bench
