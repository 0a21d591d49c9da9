#include "runtime/call/input_binding.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/call/errors.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

// Such as "[batch, 3]".
std::string DeclaredDims(const TensorSpec& spec) {
  const auto append = [](std::string* out, const DimSpec& dim) { *out += dim.text; };
  return absl::StrCat("[", absl::StrJoin(spec.dims, ", ", append), "]");
}

std::string ListInputs(const Signature& signature) {
  if (signature.inputs.empty()) return "this model has no inputs";
  const auto append = [](std::string* out, const TensorSpec& spec) {
    absl::StrAppend(out, "'", spec.name, "'", spec.has_default ? " (optional)" : "");
  };
  return absl::StrCat("this model's inputs are ", absl::StrJoin(signature.inputs, ", ", append));
}

absl::Status BadInput(const TensorSpec& spec, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("input '", spec.name, "' ", problem));
}

absl::Status WrongType(const TensorSpec& spec, DType given) {
  return BadInput(spec, absl::StrCat("has type ", DTypeName(given), ", but this model needs ",
                                     DTypeName(spec.dtype), "; convert it"));
}

absl::Status MissingInputs(const Signature& signature, absl::Span<const TensorView> inputs) {
  std::vector<std::string> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    if (!IsOmitted(inputs[i]) || spec.has_default) continue;
    missing.push_back(
        absl::StrCat("'", spec.name, "' (", DTypeName(spec.dtype), " ", DeclaredDims(spec), ")"));
  }
  const bool one = missing.size() == 1;
  return absl::InvalidArgumentError(absl::StrCat(one ? "missing input " : "missing inputs ",
                                                 absl::StrJoin(missing, ", "), "; pass ",
                                                 one ? "it" : "them", " by name"));
}

bool IsAligned(const void* data, DType dtype) {
  return (reinterpret_cast<uintptr_t>(data) & (ElementBytes(dtype) - 1)) == 0;
}

absl::Status CheckTensor(const TensorSpec& spec, const TensorView& view, bool has_data) {
  const std::optional<int64_t> bytes = TensorBytes(view.dtype, view.dims);
  if (!bytes) {
    return BadInput(spec, absl::StrCat("has shape ", DimsToString(view.dims),
                                       ", whose size is negative or overflows 64 bits"));
  }
  if (!has_data) return absl::OkStatus();
  if (view.bytes != static_cast<size_t>(*bytes)) {
    return BadInput(spec, absl::StrCat("has ", view.bytes, " bytes, but ", DTypeName(view.dtype),
                                       " ", DimsToString(view.dims), " takes ", *bytes));
  }
  if (view.bytes == 0) return absl::OkStatus();
  if (view.data == nullptr) return BadInput(spec, "has a null pointer for its data");
  if (!IsAligned(view.data, view.dtype)) {
    return BadInput(spec, absl::StrCat("is misaligned; copy its data to an address that is a "
                                       "multiple of ",
                                       ElementBytes(view.dtype)));
  }
  return absl::OkStatus();
}

// The remedy that adds `more` to what the plan assumes.
std::string AssumingAlso(const Plan& plan, const std::string& more) {
  return plan.assumed.empty() ? more : absl::StrCat(plan.assumed, ",", more);
}

bool IsListOfOne(absl::Span<const int64_t> dims) { return dims.size() == 1 && dims[0] == 1; }

bool NeedsAnotherRank(const Input& input, const TensorView& view) {
  return !IsOmitted(view) && view.dims.size() != input.dims.size() &&
         (input.other_ranks == OtherRanks::kAny ||
          (input.other_ranks == OtherRanks::kListDiffers && IsListOfOne(view.dims)));
}

absl::Status RankMismatch(const Plan& plan, absl::Span<const TensorView> inputs, size_t index) {
  const TensorSpec& spec = plan.signature.inputs[index];
  const absl::Span<const int64_t> dims = inputs[index].dims;
  absl::Status error =
      BadInput(spec, absl::StrCat("has rank ", dims.size(), " (shape ", DimsToString(dims),
                                  "), but this model needs rank ", spec.dims.size(), " (shape ",
                                  DeclaredDims(spec), ")"));
  if (!NeedsAnotherRank(plan.inputs[index], inputs[index])) return error;
  std::vector<std::string> ranks;
  for (size_t i = index; i < inputs.size(); ++i) {
    if (!NeedsAnotherRank(plan.inputs[i], inputs[i])) continue;
    ranks.push_back(absl::StrCat("rank", i, "=", inputs[i].dims.size()));
  }
  return AssumptionBroken(error.message(), AssumingAlso(plan, absl::StrJoin(ranks, ",")));
}

// Dim `axis` of input number `index` is not the `expected` constant or earlier value of its symbol.
absl::Status DimMismatch(const Plan& plan, size_t index, absl::Span<const int64_t> dims,
                         size_t axis, int64_t expected) {
  const TensorSpec& spec = plan.signature.inputs[index];
  const DimSpec& dim = spec.dims[axis];
  if (dim.size) {
    return BadInput(spec, absl::StrCat("has shape ", DimsToString(dims), ", but this model needs ",
                                       DeclaredDims(spec), ": dim ", axis, " must be ", expected,
                                       ", not ", dims[axis]));
  }
  const ExprId symbol = plan.inputs[index].dims[axis];
  size_t first = 0;
  while (std::ranges::count(plan.inputs[first].dims, symbol) == 0) ++first;
  const std::vector<ExprId>& first_dims = plan.inputs[first].dims;
  return AssumptionBroken(
      absl::StrCat("input '", spec.name, "' has ", dim.text, " = ", dims[axis], " (dim ", axis,
                   "), but input '", plan.signature.inputs[first].name, "' has ", dim.text, " = ",
                   expected, " (dim ", std::ranges::find(first_dims, symbol) - first_dims.begin(),
                   "); dims with the same name must be equal"),
      AssumingAlso(plan, kUnrelatedDims));
}

}  // namespace

bool Overlap(const OutputBuffer& buffer, const void* data, size_t bytes) {
  if (data == nullptr || bytes == 0 || buffer.capacity == 0) return false;
  const auto first = reinterpret_cast<uintptr_t>(buffer.data);
  const auto second = reinterpret_cast<uintptr_t>(data);
  return first <= second ? second - first < buffer.capacity : first - second < bytes;
}

absl::Status UnknownInput(const Signature& signature, absl::string_view name) {
  return absl::InvalidArgumentError(
      absl::StrCat("unknown input '", name, "'; ", ListInputs(signature)));
}

absl::Status OrderInputs(const Signature& signature, absl::Span<const NamedInput> named,
                         std::vector<TensorView>& ordered) {
  const std::vector<TensorSpec>& specs = signature.inputs;
  ordered.assign(specs.size(), TensorView());
  // Each search starts after the last hit, so inputs in the signature's order take one step each.
  size_t next = 0;
  for (const NamedInput& input : named) {
    size_t tried = 0;
    while (tried < specs.size() && specs[(next + tried) % specs.size()].name != input.name) ++tried;
    if (tried == specs.size()) return UnknownInput(signature, input.name);
    const size_t index = (next + tried) % specs.size();
    if (!IsOmitted(ordered[index])) return BadInput(specs[index], "is given twice; pass it once");
    if (IsOmitted(input.tensor)) return WrongType(specs[index], input.tensor.dtype);
    ordered[index] = input.tensor;
    next = index + 1;
  }
  return absl::OkStatus();
}

absl::Status CheckAgainstDeclaration(const TensorSpec& spec, const TensorView& view) {
  if (view.dtype != spec.dtype) return WrongType(spec, view.dtype);
  const auto fits = [](const DimSpec& dim, int64_t size) {
    return dim.size.value_or(size) == size;
  };
  if (std::ranges::equal(spec.dims, view.dims, fits))
    return CheckTensor(spec, view, /*has_data=*/true);
  return BadInput(spec, absl::StrCat("has shape ", DimsToString(view.dims),
                                     ", but this model needs ", DeclaredDims(spec)));
}

absl::Status BindInputs(const Plan& plan, absl::Span<const TensorView> inputs, ShapeState& shapes,
                        bool has_data) {
  if (inputs.size() != plan.inputs.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the call has ", inputs.size(),
                                                   " inputs, but needs ", plan.inputs.size(), "; ",
                                                   ListInputs(plan.signature)));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = plan.inputs[i];
    absl::Span<const int64_t> dims = input.default_dims;
    if (!IsOmitted(inputs[i])) {
      const TensorSpec& spec = plan.signature.inputs[i];
      if (inputs[i].dtype != spec.dtype) return WrongType(spec, inputs[i].dtype);
      dims = inputs[i].dims;
      const bool is_scalar = input.other_ranks == OtherRanks::kListIsTheSame && IsListOfOne(dims);
      if (!is_scalar && dims.size() != input.dims.size()) return RankMismatch(plan, inputs, i);
      PLIANT_RETURN_IF_ERROR(CheckTensor(spec, inputs[i], has_data));
      if (is_scalar) continue;
    } else if (!input.default_weight) {
      return MissingInputs(plan.signature, inputs);
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const Value known = shapes[input.dims[axis]];
      if (known && *known != dims[axis]) return DimMismatch(plan, i, dims, axis, *known);
      shapes.Set(input.dims[axis], dims[axis]);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOutputBuffers(const Plan& plan, absl::Span<const TensorView> inputs,
                                absl::Span<const OutputBuffer> buffers) {
  const Signature& signature = plan.signature;
  if (!buffers.empty() && buffers.size() != signature.outputs.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the call has ", buffers.size(), " output buffers, but needs ", signature.outputs.size()));
  }
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (buffers[k].data == nullptr) continue;
    const TensorSpec& spec = signature.outputs[k];
    const auto refuse = [&](const auto&... problem) {
      return absl::InvalidArgumentError(
          absl::StrCat("the buffer for output '", spec.name, "' ", problem...));
    };
    if (!IsAligned(buffers[k].data, spec.dtype)) {
      return refuse("is misaligned; its address must be a multiple of ", ElementBytes(spec.dtype));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!Overlap(buffers[k], inputs[i].data, inputs[i].bytes)) continue;
      const std::optional<uint32_t> carry = plan.outputs[k].carry;
      if (carry && plan.carries[*carry].may_alias && plan.carries[*carry].input == i &&
          buffers[k].data == inputs[i].data)
        continue;
      return refuse("overlaps input '", signature.inputs[i].name, "'; give it memory of its own");
    }
    for (size_t other = 0; other < k; ++other) {
      if (!Overlap(buffers[k], buffers[other].data, buffers[other].capacity)) continue;
      return refuse("overlaps that for output '", signature.outputs[other].name,
                    "'; give it memory of its own");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDeviceMemory(const ral::Device& device, const Signature& signature,
                               absl::Span<const TensorView> inputs,
                               absl::Span<const OutputBuffer> buffers) {
  const auto check = [&](absl::string_view what, const TensorSpec& spec, const void* data,
                         size_t bytes) {
    const absl::Status status = bytes == 0 ? absl::OkStatus() : device.CheckOwns(data, bytes);
    if (status.ok()) return absl::OkStatus();
    return absl::Status(
        status.code(),
        absl::StrCat(what, " '", spec.name, "' is given as device memory: ", status.message()));
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].on_device) continue;
    PLIANT_RETURN_IF_ERROR(check("input", signature.inputs[i], inputs[i].data, inputs[i].bytes));
  }
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (!buffers[k].on_device || buffers[k].data == nullptr) continue;
    PLIANT_RETURN_IF_ERROR(
        check("the buffer for output", signature.outputs[k], buffers[k].data, buffers[k].capacity));
  }
  return absl::OkStatus();
}

}  // namespace pliant::runtime
