// The C API's view of a model's inputs and outputs.

#include "absl/strings/str_join.h"
#include "runtime/c_api/boundary.h"
#include "runtime/c_api/handles.h"
#include "runtime/call/input_binding.h"
#include "shape_analysis/status.h"

using pliant::Signature;
using pliant::TensorSpec;

namespace {

// A PliantTensorSpec is a TensorSpec.
const PliantTensorSpec* At(const std::vector<TensorSpec>& specs, size_t index) {
  return index < specs.size() ? reinterpret_cast<const PliantTensorSpec*>(&specs[index]) : nullptr;
}

const TensorSpec& Unwrap(const PliantTensorSpec* spec) {
  return *reinterpret_cast<const TensorSpec*>(spec);
}

absl::Status UnknownOutput(const Signature& signature, absl::string_view name) {
  const auto quote = [](std::string* out, const TensorSpec& spec) {
    absl::StrAppend(out, "'", spec.name, "'");
  };
  return absl::InvalidArgumentError(absl::StrCat("unknown output '", name,
                                                 "'; this model's outputs are ",
                                                 absl::StrJoin(signature.outputs, ", ", quote)));
}

PliantStatus* Find(const PliantModel* model, PliantModel::Positions PliantModel::* positions,
                   decltype(&UnknownOutput) unknown, const char* name, size_t name_bytes,
                   size_t* index) {
  return pliant::c_api::Guard([&] {
    PLIANT_RETURN_IF_ERROR(pliant::c_api::RequireNonNull(
        {{"model", model}, {"name", name, name_bytes > 0}, {"index", index}}));
    const absl::string_view text(name, name_bytes);
    const auto found = (model->*positions).find(text);
    if (found == (model->*positions).end()) return unknown(model->model->signature(), text);
    *index = found->second;
    return absl::OkStatus();
  });
}

}  // namespace

size_t PliantModelInputCount(const PliantModel* model) {
  return model->model->signature().inputs.size();
}

size_t PliantModelOutputCount(const PliantModel* model) {
  return model->model->signature().outputs.size();
}

const PliantTensorSpec* PliantModelInput(const PliantModel* model, size_t index) {
  return At(model->model->signature().inputs, index);
}

const PliantTensorSpec* PliantModelOutput(const PliantModel* model, size_t index) {
  return At(model->model->signature().outputs, index);
}

PliantStatus* PliantModelFindInput(const PliantModel* model, const char* name, size_t name_bytes,
                                   size_t* index) {
  return Find(model, &PliantModel::inputs, pliant::runtime::UnknownInput, name, name_bytes, index);
}

PliantStatus* PliantModelFindOutput(const PliantModel* model, const char* name, size_t name_bytes,
                                    size_t* index) {
  return Find(model, &PliantModel::outputs, UnknownOutput, name, name_bytes, index);
}

const char* PliantTensorSpecName(const PliantTensorSpec* spec) { return Unwrap(spec).name.c_str(); }

size_t PliantTensorSpecNameBytes(const PliantTensorSpec* spec) { return Unwrap(spec).name.size(); }

PliantDType PliantTensorSpecDType(const PliantTensorSpec* spec) {
  return static_cast<PliantDType>(Unwrap(spec).dtype);
}

size_t PliantTensorSpecRank(const PliantTensorSpec* spec) { return Unwrap(spec).dims.size(); }

int64_t PliantTensorSpecDim(const PliantTensorSpec* spec, size_t axis) {
  if (axis >= PliantTensorSpecRank(spec)) return PLIANT_UNKNOWN_DIM;
  return Unwrap(spec).dims[axis].size.value_or(PLIANT_UNKNOWN_DIM);
}

const char* PliantTensorSpecDimText(const PliantTensorSpec* spec, size_t axis) {
  return axis < PliantTensorSpecRank(spec) ? Unwrap(spec).dims[axis].text.c_str() : nullptr;
}

bool PliantTensorSpecHasDefault(const PliantTensorSpec* spec) { return Unwrap(spec).has_default; }
