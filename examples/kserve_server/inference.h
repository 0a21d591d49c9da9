// The Open Inference Protocol's requests about one model, with the binary tensor extension.
#ifndef KSERVE_SERVER_INFERENCE_H_
#define KSERVE_SERVER_INFERENCE_H_

#include <cstddef>
#include <optional>
#include <pliant/runtime.hpp>
#include <string>
#include <string_view>

#include "tensor_json.h"

namespace kserve {

// Each model has one version.
inline constexpr char kModelVersion[] = "1";

Json ModelMetadata(const std::string& name, const pliant::Model& model);

struct InferResponse {
  std::string body;
  std::optional<size_t> json_bytes;  // Set if binary tensors follow the JSON
  size_t float_bytes = 0;            // How much of the body is the elements of float tensors
};

// `binary` is what follows the JSON in the request. Throws an HttpError or a pliant::Error.
InferResponse Infer(const std::string& name, const pliant::Model& model, std::string_view json,
                    std::string_view binary, const pliant::Cancellation& cancellation);

// The extension's raw request, whose body is only the elements of the model's one input. Every
// output is returned as binary.
InferResponse InferRaw(const std::string& name, const pliant::Model& model, std::string_view body,
                       const pliant::Cancellation& cancellation);

}  // namespace kserve

#endif  // KSERVE_SERVER_INFERENCE_H_
