// The end of a call that returned before its device had finished.
#ifndef PLIANT_RUNTIME_CALL_COMPLETION_H_
#define PLIANT_RUNTIME_CALL_COMPLETION_H_

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant {

// Any thread may use it. Destroying it neither waits for the work nor stops it.
class Completion {
 public:
  // `model` keeps the checkpoint's device and kernels alive.
  Completion(std::shared_ptr<const void> model, std::unique_ptr<ral::Checkpoint> checkpoint)
      : model_(std::move(model)), checkpoint_(std::move(checkpoint)) {}
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  // Once the work is done, both give the error that the call would have had if it had waited.
  absl::Status Wait() const;
  absl::StatusOr<bool> Poll() const;

 private:
  std::shared_ptr<const void> model_;
  std::unique_ptr<ral::Checkpoint> checkpoint_;
};

}  // namespace pliant

#endif  // PLIANT_RUNTIME_CALL_COMPLETION_H_
