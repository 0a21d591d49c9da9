// Checks a caller's inputs against the signature, and reads the dims from them.
#ifndef PLIANT_RUNTIME_INPUT_BINDING_H_
#define PLIANT_RUNTIME_INPUT_BINDING_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/model.h"
#include "runtime/plan.h"
#include "runtime/shape_state.h"

namespace pliant::runtime {

inline bool IsOmitted(const TensorView& view) { return view.dtype == DType::kUnspecified; }

// Sets `ordered` to one view for each input of the signature, omitted where `named` has none.
absl::Status OrderInputs(const Signature& signature, absl::Span<const NamedInput> named,
                         std::vector<TensorView>& ordered);

// Gives each input dim's symbol its value. An omitted input has its default's dims.
absl::Status BindInputs(const Plan& plan, absl::Span<const TensorView> inputs, ShapeState& shapes);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_INPUT_BINDING_H_
