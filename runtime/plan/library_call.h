// Turns the library calls of a file into those of the RAL.
#ifndef PLIANT_RUNTIME_PLAN_LIBRARY_CALL_H_
#define PLIANT_RUNTIME_PLAN_LIBRARY_CALL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "ral/library_call.h"
#include "runtime/plan/plan.h"

namespace pliant::runtime {

// Says what is wrong with the enums and buffers of a call that `kernel` makes, or else is empty.
absl::string_view FlawOf(const proto::LibraryCall& call, const Kernel& kernel);

// Returns the call with each expression replaced by what `value` gives for it.
ral::LibraryCall Resolve(const proto::LibraryCall& call, absl::FunctionRef<int64_t(ExprId)> value);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_LIBRARY_CALL_H_
