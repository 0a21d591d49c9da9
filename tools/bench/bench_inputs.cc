#include "tools/bench/bench_inputs.h"

#include <algorithm>
#include <optional>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shape_analysis/status.h"
#include "tools/flags/call_flags.h"
#include "tools/tensors/elements.h"

namespace pliant::tools {
namespace {

std::optional<int64_t> SizeIn(const Shape& shape, const std::string& name) {
  const auto found = std::ranges::find(shape, name, &Shape::value_type::first);
  return found == shape.end() ? std::nullopt : std::optional(found->second);
}

const Tensor* Find(absl::Span<const NamedTensor> tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &found->tensor;
}

// The names of the inputs' dynamic dims, each once.
std::vector<std::string> DimNames(absl::Span<const TensorSpec> inputs) {
  std::vector<std::string> names;
  for (const TensorSpec& input : inputs) {
    for (const DimSpec& dim : input.dims) {
      if (!dim.size && std::ranges::find(names, dim.text) == names.end()) names.push_back(dim.text);
    }
  }
  return names;
}

absl::Status RequireKnownNames(const Signature& signature, absl::Span<const DimFlag> dims) {
  const std::vector<std::string> names = DimNames(signature.inputs);
  for (const DimFlag& dim : dims) {
    if (std::ranges::find(names, dim.name) != names.end()) continue;
    return absl::NotFoundError(absl::StrCat(
        "the model has no dynamic dim named '", dim.name, "'; ",
        names.empty() ? "it has none" : "it has '" + absl::StrJoin(names, "', '") + "'"));
  }
  return absl::OkStatus();
}

// Adds the sizes that the given tensors decide.
absl::Status AddGivenSizes(const Signature& signature, absl::Span<const NamedTensor> given,
                           Shape& shape) {
  for (const TensorSpec& input : signature.inputs) {
    const Tensor* tensor = Find(given, input.name);
    if (tensor == nullptr) continue;
    if (tensor->dims().size() != input.dims.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("input '", input.name, "' has rank ", tensor->dims().size(),
                       ", but the model takes rank ", input.dims.size()));
    }
    for (size_t axis = 0; axis < input.dims.size(); ++axis) {
      if (input.dims[axis].size) continue;
      const std::string& name = input.dims[axis].text;
      const int64_t size = tensor->dims()[axis];
      const std::optional<int64_t> known = SizeIn(shape, name);
      if (!known) shape.emplace_back(name, size);
      if (known && known != size) {
        return absl::InvalidArgumentError(
            absl::StrCat("input '", input.name, "' has ", name, " = ", size,
                         ", but --dim or another input makes it ", *known));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status RequireAllSizes(const Signature& signature, const Shape& shape) {
  std::vector<TensorSpec> required = signature.inputs;
  std::erase_if(required, [](const TensorSpec& input) { return input.has_default; });
  std::string flags;
  for (const std::string& name : DimNames(required)) {
    if (!SizeIn(shape, name)) absl::StrAppend(&flags, " --dim ", name, "=N");
  }
  if (flags.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("each dynamic dim needs a size; add" + flags);
}

// Absent if the model's default is to be used.
std::optional<std::vector<int64_t>> DimsToGenerate(const TensorSpec& input, const Shape& shape) {
  std::vector<int64_t> dims;
  bool is_static = true;
  for (const DimSpec& dim : input.dims) {
    const std::optional<int64_t> size = dim.size ? dim.size : SizeIn(shape, dim.text);
    if (!size) return std::nullopt;
    is_static &= dim.size.has_value();
    dims.push_back(*size);
  }
  if (input.has_default && is_static) return std::nullopt;
  return dims;
}

void Fill(Tensor& tensor, double value) {
  for (int64_t i = 0; i < tensor.element_count(); ++i) SetElement(tensor, i, value);
}

void FillRandomly(Tensor& tensor, std::mt19937& random) {
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    SetElement(tensor, i, random() * 0x1p-31 - 1);
  }
}

// Tries zeros in one of the `integers` at a time, so that a mask stays on, and then in all.
absl::Status FindAcceptedIntegers(const Model& model, absl::Span<const size_t> integers,
                                  std::vector<NamedTensor>& inputs) {
  const auto call = [&] { return model.Run(ViewsOf(inputs)).status(); };
  absl::Status first = call();
  if (first.ok() || integers.empty()) return first;
  for (const size_t position : integers) {
    Fill(inputs[position].tensor, 0);
    if (call().ok()) return absl::OkStatus();
    Fill(inputs[position].tensor, 1);
  }
  for (const size_t position : integers) Fill(inputs[position].tensor, 0);
  if (call().ok()) return absl::OkStatus();
  return {first.code(), absl::StrCat(first.message(),
                                     "\n       (the integer inputs were generated; if their "
                                     "values are the cause, give them with --input)")};
}

}  // namespace

absl::StatusOr<std::vector<Shape>> ShapesToMeasure(const Signature& signature,
                                                   absl::Span<const DimFlag> dims,
                                                   absl::Span<const NamedTensor> given) {
  PLIANT_RETURN_IF_ERROR(RequireKnownNames(signature, dims));
  std::vector<Shape> shapes(1);
  for (const DimFlag& dim : dims) {
    std::vector<Shape> longer;
    for (const Shape& shape : shapes) {
      for (const int64_t size : dim.sizes) longer.emplace_back(shape).emplace_back(dim.name, size);
    }
    shapes = std::move(longer);
  }
  for (Shape& shape : shapes) {
    PLIANT_RETURN_IF_ERROR(AddGivenSizes(signature, given, shape));
    PLIANT_RETURN_IF_ERROR(RequireAllSizes(signature, shape));
  }
  return shapes;
}

absl::StatusOr<std::vector<NamedTensor>> MakeInputs(const Model& model, const Shape& shape,
                                                    absl::Span<const NamedTensor> given) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs must be comparable.
  std::vector<NamedTensor> inputs;
  std::vector<size_t> integers;
  int64_t room = model.memory_limit();
  for (const TensorSpec& input : model.signature().inputs) {
    Tensor tensor;
    if (const Tensor* file = Find(given, input.name)) {
      PLIANT_ASSIGN_OR_RETURN(tensor, Tensor::CopyOf(file->view()));
    } else if (const std::optional<std::vector<int64_t>> dims = DimsToGenerate(input, shape)) {
      // Allocation may well succeed, and filling the tensor then exhaust the machine.
      room -= TensorBytes(input.dtype, *dims).value_or(0);
      if (room < 0) {
        return absl::ResourceExhaustedError(
            absl::StrCat("out of memory: input '", input.name, "' of shape ", DimsToString(*dims),
                         " takes the generated inputs past the memory limit of ",
                         model.memory_limit(), " bytes; use smaller dims, or allow more memory"));
      }
      PLIANT_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(input.dtype, *dims));
      if (IsFloat(input.dtype)) {
        FillRandomly(tensor, random);
      } else {
        Fill(tensor, 1);
        if (input.dtype != DType::kBool) integers.push_back(inputs.size());
      }
    } else {
      continue;
    }
    inputs.push_back({input.name, std::move(tensor)});
  }
  PLIANT_RETURN_IF_ERROR(FindAcceptedIntegers(model, integers, inputs));
  return inputs;
}

}  // namespace pliant::tools
