// Loads a compiled model and runs it. This is the interface for code inside the project. What is
// installed is the C API over it, in include/pliant/runtime.h.
//
// A model is loaded once, and then serves inputs of every shape that it allows:
//
//   PLIANT_ASSIGN_OR_RETURN(auto model, Model::Load("encoder.pliant", {.threads = 4}));
//   const int64_t dims[] = {1, 3};
//   const int64_t ids[] = {101, 7592, 102};
//   const NamedInput input = {"input_ids", {DType::kInt64, dims, ids, sizeof ids}};
//   PLIANT_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, model->Run({input}));
//
// A call binds the inputs' dims to the plan's symbols, and tests what the compiler assumed about
// them. For each kernel it then runs the first version that suits those sizes. Except with Submit,
// it returns once the outputs are complete. A failed call changes no state, and leaves the model
// usable unless its device is lost, as ral/device.h describes.
#ifndef PLIANT_RUNTIME_MODEL_H_
#define PLIANT_RUNTIME_MODEL_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/tensor.h"

namespace pliant {

namespace proto {
class VerifiedFile;
}  // namespace proto
namespace ral {
struct Activity;
class CodeCache;
namespace cpu {
class Workers;
}  // namespace cpu
}  // namespace ral
namespace runtime {
struct Plan;
struct Call;
}  // namespace runtime
class Completion;
class Model;
class State;
class Trace;
struct LoadOptions;

// Starts threads that several models may share. `threads` is as in LoadOptions. If they
// `are_lent` it only makes room for them.
absl::StatusOr<std::shared_ptr<ral::cpu::Workers>> StartWorkers(int threads, bool are_lent = false);

// For tests: gives every buffer a mapping of its own, filled with 0xFF and flush against an
// inaccessible page after or before it, so that a kernel that strays stops the process.
enum class GuardPages { kOff, kAfter, kBefore };

// Compiles the model again with `--assume assume`, and loads it. Any thread may call it.
using Recompile = std::function<absl::StatusOr<std::shared_ptr<const Model>>(
    const std::string& assume, const LoadOptions& options)>;

struct LoadOptions {
  // How many threads one call uses, the caller included. 0 asks for as many as the process's CPUs
  // and quota allow. No more are used than it has CPUs.
  int threads = 0;
  // With false the file is mapped, and must not be overwritten in place. By default a user's file
  // is copied, and an entry of the cache is mapped.
  std::optional<bool> copy_file;
  bool verify_weights = true;
  GuardPages guard_pages = GuardPages::kOff;
  // The most bytes that one call may need, apart from the weights and its inputs. 0 is the physical
  // memory, or the limit of the process's cgroup if that is less. On a device with its own memory,
  // it is all of that memory.
  int64_t memory_limit = 0;
  // If these are given, the model starts no threads of its own. `threads` must then be 0.
  std::shared_ptr<ral::cpu::Workers> workers;
  // Which of the machine's devices of the model's target, from 0. There is only one CPU.
  int device = 0;
  // Where else to look for a library that the device can use, such as cuBLASLt.
  std::vector<std::string> library_folders;
  // Keeps what a GPU's driver compiles.
  std::shared_ptr<const ral::CodeCache> code_cache;
  // With a seed, random operators draw the same numbers in every call.
  std::optional<uint64_t> seed;
  // Without this, a call that breaks one of the model's assumptions fails.
  Recompile recompile;
};

struct DimSpec {
  std::optional<int64_t> size;  // Set if the dim is constant.
  std::string text;             // The number, an input dim's name, or an expression over those
};

struct TensorSpec {
  std::string name;
  DType dtype = DType::kUnspecified;
  std::vector<DimSpec> dims;
  bool has_default = false;  // An input that a call may leave out
};

// An output that takes the place of an input in the next call. Both are positions in the signature.
struct StatePair {
  size_t input = 0;
  size_t output = 0;
};

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<StatePair> state;  // Those that the compiler found
};

struct NamedInput {
  absl::string_view name;
  TensorView tensor;
};

// One execution of one kernel. The text lives as long as the model.
struct KernelProfile {
  absl::string_view name;
  absl::string_view kind;
  absl::string_view version;
  double seconds = 0;
  int64_t flops = 0;
  int64_t bytes = 0;  // Read and written
  std::chrono::steady_clock::time_point start;
  // Set if it ran on a simulated device. `seconds` is then the time of the simulator.
  std::shared_ptr<const ral::Activity> simulated;
};

// Memory of the caller's for one output, which is written to its start. Null asks for none.
struct OutputBuffer {
  void* data = nullptr;
  size_t capacity = 0;
  bool on_device = false;  // `data` is an address in the memory of the model's device.
};

struct RunOptions {
  // For tests: each kernel ignores its preferences and runs number k mod n of the n versions whose
  // guards hold.
  std::optional<uint32_t> force_version;
  // If set, is called on the calling thread after each kernel.
  std::function<void(const KernelProfile&)> profile;
  Trace* trace = nullptr;
  // The call fails within milliseconds once this is true, or the deadline has passed. It must not
  // turn false again during the call.
  const std::atomic<bool>* cancelled = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  // Empty, or one for each output. None may overlap another, or an input, unless it is the very
  // memory of an input that the output can update in place. The output's tensor then points into
  // its buffer, which the memory limit does not count.
  absl::Span<const OutputBuffer> output_buffers;
  // A stream of the device's own kind, such as a CUstream. The call's work then follows what the
  // caller has submitted to it.
  std::optional<void*> stream;
  // For this call, it takes the place of LoadOptions::seed.
  std::optional<uint64_t> seed;
  // A state supplies the input of each of its pairs, and keeps the output for the next call. The
  // caller gets a tensor without a type in that output's place.
  State* state = nullptr;
  // For a decoder: each output that has an axis for the call's new positions has only the last.
  bool last_position = false;
};

// The arguments of one RunByPosition.
struct BatchMember {
  absl::Span<const TensorView> inputs;
  std::vector<Tensor>* outputs = nullptr;
  RunOptions options;
};

// A model does not change once it is loaded. Any number of threads may run it at once, and an error
// affects one call only.
class Model {
 public:
  // A .pliant file holds machine code, and is trusted like a shared library.
  static absl::StatusOr<std::unique_ptr<Model>> Load(const std::string& path,
                                                     const LoadOptions& options = {});
  // Copies `bytes`, and those of the side file if the model has one.
  static absl::StatusOr<std::unique_ptr<Model>> LoadFromBytes(
      absl::string_view bytes, const LoadOptions& options = {},
      std::optional<absl::string_view> side_file = {});
  // Shares the weights of `file`, which need not outlive the model.
  static absl::StatusOr<std::unique_ptr<Model>> LoadVerified(const proto::VerifiedFile& file,
                                                             const LoadOptions& options = {});
  ~Model();

  // Writes the file that was loaded, as proto::WriteFile does.
  absl::Status Save(const std::string& path) const;
  absl::StatusOr<std::string> Serialize() const;

  const Signature& signature() const;
  const runtime::Plan& plan() const;
  // How many threads a call may use, which can be fewer than LoadOptions asked for.
  int threads() const;
  // What LoadOptions asked for, or the default.
  int64_t memory_limit() const;
  // The level of the code that was loaded, such as "x86-64-v4".
  const std::string& code_level() const;
  // Whether its device exists only as a simulator.
  bool is_simulated() const;
  // What makes the model slower here than it need be, and the remedy. It is usually empty.
  const std::string& warning() const;

  // Returns the outputs in the signature's order.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const NamedInput> inputs,
                                          const RunOptions& options = {}) const;

  // Takes one view for each input of the signature, where TensorView{} asks for the default.
  // Replaces `outputs` once the call has succeeded, so `inputs` may point into them.
  absl::Status RunByPosition(absl::Span<const TensorView> inputs, std::vector<Tensor>& outputs,
                             const RunOptions& options = {}) const;

  // The same, but it returns as soon as the work no longer needs the host. That is before the work
  // is done if all the tensors are on a CUDA device, and all the kernels run there. The outputs
  // then have their shapes but not yet their elements, and a bad index is an error of the
  // Completion. Gives null if the call has finished.
  absl::StatusOr<std::unique_ptr<Completion>> Submit(absl::Span<const TensorView> inputs,
                                                     std::vector<Tensor>& outputs,
                                                     const RunOptions& options = {}) const;

  // Makes several calls as one. A matmul by weights takes the rows of all of them at once. If one
  // fails, or is stopped, they all do, and no output or state changes.
  absl::Status RunTogether(absl::Span<const BatchMember> members) const;

  // Calls `attempt` with this model and then, for as long as it breaks an assumption, with the
  // version that remedies that. `options` say when to stop waiting for another thread's compile.
  absl::Status WithRightVersion(absl::FunctionRef<absl::Status(const Model&)> attempt,
                                const RunOptions& options = {}) const;

 private:
  struct Loaded;
  explicit Model(std::unique_ptr<Loaded> loaded);

  absl::Status RunRightVersions(absl::Span<runtime::Call* const> calls) const;
  // One attempt, with `version`. `failed` is set to the position of the call that is to blame.
  absl::Status Attempt(const Model& version, absl::Span<runtime::Call* const> calls,
                       size_t& failed) const;

  std::shared_ptr<Loaded> loaded_;  // A Completion may outlive the model.
};

}  // namespace pliant

#endif  // PLIANT_RUNTIME_MODEL_H_
