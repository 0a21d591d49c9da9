#include "runtime/memory/memory_budget.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace pliant::runtime {

absl::Status MemoryBudget::Exceeded(Use use, int64_t bytes, absl::string_view output) const {
  constexpr const char* kNames[kUseCount] = {"intermediate tensors",
                                             "tensors sized in mid-call",
                                             "outputs",
                                             "workspace",
                                             "the threads' scratch",
                                             "the device's copies of inputs and outputs",
                                             "its state"};
  std::string others;
  for (int other = 0; other < kUseCount; ++other) {
    if (taken_[other] == 0) continue;
    absl::StrAppend(&others, others.empty() ? ", on top of " : " and ", taken_[other], " for ",
                    kNames[other]);
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("out of memory: the call needs ", bytes, " bytes for ",
                   use == kOutputs ? absl::StrCat("output '", output, "'") : kNames[use], others,
                   ", but the memory limit is ", limit_, " bytes"));
}

}  // namespace pliant::runtime
