// The C API's previews of calls.

#include "runtime/plan/preview.h"

#include <utility>

#include "runtime/c_api/boundary.h"
#include "runtime/c_api/handles.h"
#include "runtime/call/input_binding.h"
#include "shape_analysis/status.h"

using pliant::TensorSpec;
using pliant::TensorView;
using pliant::c_api::RequireNonNull;

struct PliantPreview {
  std::vector<std::vector<int64_t>> output_dims;
  int64_t peak_bytes = 0;
  bool complete = true;
};

namespace {

absl::StatusOr<std::vector<TensorView>> ViewsWithoutData(
    const std::vector<TensorSpec>& specs, absl::Span<const PliantInputShape> shapes) {
  std::vector<TensorView> views(specs.size());
  for (const auto& [input, dims, rank] : shapes) {
    PLIANT_RETURN_IF_ERROR(pliant::c_api::CheckIndex(input, specs, "input"));
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"dims", dims, rank > 0}}));
    if (!pliant::runtime::IsOmitted(views[input])) {
      return absl::InvalidArgumentError(
          absl::StrCat("input '", specs[input].name, "' is given twice; pass it once"));
    }
    views[input] = {specs[input].dtype, {dims, rank}};
  }
  return views;
}

}  // namespace

PliantStatus* PliantModelPreview(const PliantModel* model, const PliantInputShape* shapes,
                                 size_t shape_count, PliantPreview** preview) {
  return pliant::c_api::GuardNew(preview, [&]() -> absl::StatusOr<PliantPreview*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"model", model}, {"shapes", shapes, shape_count > 0}}));
    PLIANT_ASSIGN_OR_RETURN(
        const std::vector<TensorView> views,
        ViewsWithoutData(model->model->signature().inputs, {shapes, shape_count}));
    PLIANT_ASSIGN_OR_RETURN(const pliant::CallPreview call, PreviewCall(*model->model, views));
    PliantPreview result = {{}, call.peak_bytes, call.complete};
    for (const auto& dims : call.output_dims) {
      std::vector<int64_t>& sizes = result.output_dims.emplace_back();
      for (const auto& dim : dims) sizes.push_back(dim.value_or(PLIANT_UNKNOWN_DIM));
    }
    return new PliantPreview(std::move(result));
  });
}

const int64_t* PliantPreviewOutputDims(const PliantPreview* preview, size_t output) {
  return output < preview->output_dims.size() ? preview->output_dims[output].data() : nullptr;
}

int64_t PliantPreviewPeakBytes(const PliantPreview* preview) { return preview->peak_bytes; }

bool PliantPreviewIsComplete(const PliantPreview* preview) { return preview->complete; }

void PliantPreviewDestroy(PliantPreview* preview) { delete preview; }
