// Checks a caller's tensors against the signature, and reads the dims from them.
#ifndef PLIANT_RUNTIME_CALL_INPUT_BINDING_H_
#define PLIANT_RUNTIME_CALL_INPUT_BINDING_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/call/shape_state.h"
#include "runtime/model.h"
#include "runtime/plan/plan.h"

namespace pliant::runtime {

inline bool IsOmitted(const TensorView& view) { return view.dtype == DType::kUnspecified; }

// The error for a name that no input has.
absl::Status UnknownInput(const Signature& signature, absl::string_view name);

// Sets `ordered` to one view for each input of the signature, omitted where `named` has none.
absl::Status OrderInputs(const Signature& signature, absl::Span<const NamedInput> named,
                         std::vector<TensorView>& ordered);

// Checks a tensor in host memory by itself: its type, its rank, its constant dims and its bytes.
absl::Status CheckAgainstDeclaration(const TensorSpec& spec, const TensorView& view);

// Gives each input dim's symbol its value. An omitted input has its default's dims.
// Without `has_data`, the views need only types and dims.
absl::Status BindInputs(const Plan& plan, absl::Span<const TensorView> inputs, ShapeState& shapes,
                        bool has_data = true);

bool Overlap(const OutputBuffer& buffer, const void* data, size_t bytes);

// Checks RunOptions::output_buffers, all but their sizes, which the steps come to know.
absl::Status CheckOutputBuffers(const Plan& plan, absl::Span<const TensorView> inputs,
                                absl::Span<const OutputBuffer> buffers);

// Checks that the inputs and buffers that are said to be on `device` are.
absl::Status CheckDeviceMemory(const ral::Device& device, const Signature& signature,
                               absl::Span<const TensorView> inputs,
                               absl::Span<const OutputBuffer> buffers);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_CALL_INPUT_BINDING_H_
