// Executes a plan's steps.
#ifndef PLIANT_RUNTIME_CONTEXT_H_
#define PLIANT_RUNTIME_CONTEXT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/device.h"
#include "runtime/call_memory.h"
#include "runtime/executable.h"
#include "runtime/model.h"
#include "runtime/shape_state.h"

namespace pliant::runtime {

// The values of a plan's EntropySymbols.
struct Entropy {
  int64_t seed = 0;
  int64_t call_number = 0;
};

// All the mutable state of a call. It serves one call at a time, and keeps its memory for the next.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Create(const Executable& executable);

  // For the calls from now on.
  void set_entropy(Entropy entropy) { entropy_ = entropy; }

  // As Model's Run and RunByPosition, but a broken assumption is an error that has its remedy.
  absl::Status Run(absl::Span<const NamedInput> inputs, std::vector<Tensor>& outputs,
                   const RunOptions& options);
  absl::Status Run(absl::Span<const TensorView> inputs, std::vector<Tensor>& outputs,
                   const RunOptions& options);

 private:
  Context(const Executable& executable, std::unique_ptr<ral::Stream> stream,
          std::unique_ptr<ral::Stream> host_stream);

  absl::Status RunUntraced(absl::Span<const TensorView> inputs, std::vector<Tensor>& outputs);
  // Submits all of a call's work, and waits for it.
  absl::Status Execute(absl::Span<const TensorView> inputs);
  absl::Status RunSteps(const std::vector<Step>& steps);
  absl::Status RunStep(const Evaluate& step);
  absl::Status RunStep(const Kernel& kernel);
  absl::Status RunStep(const Allocate& step);
  absl::Status RunStep(const Release& step);
  absl::Status RunStep(const Copy& step);
  absl::Status RunStep(const Append& step);
  absl::Status RunStep(const Move& step);
  absl::Status RunStep(const Bind& step);
  absl::Status RunStep(const Assign& step);
  absl::Status RunStep(const Branch& step);
  absl::Status RunStep(const Loop& step);

  absl::Status RunVersion(const Kernel& kernel, const Version& version);
  absl::Status RunOnHost(const Kernel& kernel, const Version& version);
  absl::Status RunLaunch(const Kernel& kernel, const Launch& launch, const Resident& resident,
                         ral::Stream& stream);
  // Sets `scalars_`. Fails if a value is undefined.
  absl::Status ReadScalars(const std::vector<ExprId>& ids, absl::string_view subject);
  // Fails if the call has been cancelled, or its deadline has passed.
  absl::Status CheckStop() const;
  // Waits for the stream, and turns a kernel's fault into an error.
  absl::Status Synchronize();

  const Executable& executable_;
  std::unique_ptr<ral::Stream> stream_;
  std::unique_ptr<ral::Stream> host_stream_;  // For Executable::host
  ShapeState shapes_;
  CallMemory memory_;
  Entropy entropy_;
  const RunOptions* options_ = nullptr;  // Of the call in progress
  std::optional<ral::StopSignal> stop_;  // Absent if nothing can stop that call
  int turns_ahead_ = 0;                  // Of loops, since the stream was last idle

  // Kept only so that a call need not allocate them.
  std::vector<TensorView> ordered_inputs_;
  std::vector<void*> buffers_;
  std::vector<int64_t> scalars_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_CONTEXT_H_
