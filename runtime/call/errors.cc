#include "runtime/call/errors.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ral/gpu_kernel_abi.h"

namespace pliant::runtime {
namespace {

// Linux gives a process no higher address unless it asks, so a tag has the other bits to spare.
constexpr int kAddressBits = 48;

constexpr char kRemedyPayload[] = "pliant/remedy";

// The origin holds names from the model, so nothing in it is a placeholder.
std::string Expand(const Message& message, absl::Span<const Value> arguments) {
  std::vector<std::pair<std::string, std::string>> replacements;
  replacements.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    replacements.emplace_back(absl::StrCat("{", i, "}"),
                              arguments[i] ? absl::StrCat(*arguments[i]) : "an undefined size");
  }
  return absl::StrCat(message.origin, message.origin.empty() ? "" : " ",
                      absl::StrReplaceAll(message.text, replacements));
}

// Such as "input 'a' has n = 3, m = 4 and input 'b' has k = 5", naming each of the `wanted` symbols
// once, and clearing it there. Empty if none is an input dim.
std::string TakeInputDims(const Plan& plan, absl::Span<const Value> values,
                          std::vector<bool>& wanted) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const TensorSpec& spec = plan.signature.inputs[i];
    std::vector<std::string> dims;
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      const ExprId id = plan.inputs[i].dims[axis];
      if (spec.dims[axis].size || !wanted[id] || !values[id]) continue;
      wanted[id] = false;
      dims.push_back(absl::StrCat(spec.dims[axis].text, " = ", *values[id]));
    }
    if (dims.empty()) continue;
    inputs.push_back(absl::StrCat("input '", spec.name, "' has ", absl::StrJoin(dims, ", ")));
  }
  return absl::StrJoin(inputs, " and ");
}

// Ends a message about `root`: the input dims that it depends on, and what to do.
std::string Blame(const Plan& plan, absl::Span<const Value> values, ExprId root) {
  std::vector<bool> used = FindDependencies(plan.exprs, {root});
  const std::string dims = TakeInputDims(plan, values, used);
  bool uses_data = false;
  for (size_t id = 0; id < used.size(); ++id) {
    uses_data |= used[id] && plan.exprs[id].op == ExprOp::kSymbol;
  }
  return absl::StrCat(dims.empty() ? "" : absl::StrCat(" (", dims, ")"), "; pass inputs whose ",
                      uses_data || dims.empty() ? "shapes and values" : "shapes",
                      " fit this model");
}

// Empty unless an input dim is outside the bounds.
std::string DescribeBounds(const Plan& plan, absl::Span<const Value> values,
                           const DimBounds& bounds) {
  std::vector<bool> wanted(plan.exprs.size());
  wanted[bounds.symbol] = true;
  const std::string dim = TakeInputDims(plan, values, wanted);
  if (dim.empty()) return "";
  const int64_t value = *values[bounds.symbol];
  if (value >= bounds.min && value <= bounds.max) return "";
  if (bounds.min == bounds.max) return absl::StrCat(dim, ", but this model needs ", bounds.min);
  if (value < bounds.min) return absl::StrCat(dim, ", but this model needs at least ", bounds.min);
  return absl::StrCat(dim, ", but this model allows at most ", bounds.max);
}

}  // namespace

absl::Status AssumptionBroken(absl::string_view cause, const std::string& assume) {
  absl::Status status = absl::InvalidArgumentError(cause);
  status.SetPayload(kRemedyPayload, absl::Cord(assume));
  return status;
}

std::optional<std::string> RemedyOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kRemedyPayload);
  return payload ? std::optional(std::string(*payload)) : std::nullopt;
}

absl::Status WithAdvice(const absl::Status& status) {
  const std::optional<std::string> assume = RemedyOf(status);
  if (!assume) return status;
  return absl::InvalidArgumentError(
      absl::StrCat(status.message(),
                   assume == kUnrelatedDims
                       ? ". If the model's dim names are wrong, compile it with --ignore-dim-names"
                       : absl::StrCat("; this call needs the model compiled with --assume ",
                                      *assume, ", or loaded from its ONNX file")));
}

absl::Status CheckFailed(const Plan& plan, absl::Span<const Value> values, const Check& check) {
  if (!values[check.condition]) return BadSize(plan, values, check.condition, check.message.origin);
  std::vector<Value> arguments;
  arguments.reserve(check.values.size());
  for (const ExprId id : check.values) arguments.push_back(values[id]);
  const std::string cause = Expand(check.message, arguments);
  if (check.remedy && values[check.remedy->when].value_or(0) != 0 &&
      std::ranges::count(arguments, Value()) == 0) {
    return AssumptionBroken(cause, Expand({"", check.remedy->assume}, arguments));
  }
  const std::string bounds = check.bounds ? DescribeBounds(plan, values, *check.bounds) : "";
  if (!bounds.empty()) return absl::InvalidArgumentError(absl::StrCat(bounds, " (", cause, ")"));
  return absl::InvalidArgumentError(absl::StrCat(cause, Blame(plan, values, check.condition)));
}

absl::Status BadSize(const Plan& plan, absl::Span<const Value> values, ExprId size,
                     absl::string_view subject) {
  const std::string problem = values[size] ? absl::StrCat("a negative size, ", *values[size])
                                           : "a size that overflows 64 bits or divides by zero";
  return absl::InvalidArgumentError(
      absl::StrCat(subject, " needs ", problem, Blame(plan, values, size)));
}

absl::Status OutOfMemory(const Plan& plan, absl::Span<const Value> values,
                         const absl::Status& cause) {
  std::vector<bool> all(plan.exprs.size(), true);
  const std::string dims = TakeInputDims(plan, values, all);
  return absl::ResourceExhaustedError(
      absl::StrCat(cause.message(), dims.empty() ? "" : absl::StrCat(" (", dims, ")"),
                   "; pass inputs that lead to smaller tensors, or allow more memory"));
}

const void* TagOf(const Kernel& kernel, size_t member) {
  return std::bit_cast<const void*>(std::bit_cast<uintptr_t>(&kernel) | member << kAddressBits);
}

size_t MemberOf(const ral::Fault& fault) {
  return std::bit_cast<uintptr_t>(fault.tag) >> kAddressBits;
}

absl::Status KernelFaulted(const ral::Fault& tagged) {
  const uintptr_t address =
      std::bit_cast<uintptr_t>(tagged.tag) & ((uintptr_t{1} << kAddressBits) - 1);
  const Kernel& kernel = *std::bit_cast<const Kernel*>(address);
  const PliantFault& fault = tagged.details;
  if (fault.site == PLIANT_GPU_LOOPS_CUT_SHORT) {
    return absl::FailedPreconditionError(
        absl::StrCat("the driver ended the loops of ", kernel.subject,
                     " before they were done, as old versions of Mesa's lavapipe do after 65,535 "
                     "turns; use a newer driver, or smaller inputs"));
  }
  if (fault.site < 1 || fault.site > static_cast<int64_t>(kernel.faults.size())) {
    return MalformedPlan(absl::StrCat(kernel.subject, " failed at unknown site ", fault.site));
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Expand(kernel.faults[fault.site - 1], {fault.value, fault.limit}),
                   "; pass inputs whose values fit this model"));
}

absl::Status MalformedPlan(absl::string_view flaw) {
  return absl::DataLossError(absl::StrCat("the compiled model's plan is malformed: ", flaw,
                                          "; compile the model again with this Pliant"));
}

}  // namespace pliant::runtime
