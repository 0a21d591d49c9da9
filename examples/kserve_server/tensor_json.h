// Tensors in the JSON of the Open Inference Protocol.
#ifndef KSERVE_SERVER_TENSOR_JSON_H_
#define KSERVE_SERVER_TENSOR_JSON_H_

#include <cstddef>
#include <nlohmann/json.hpp>
#include <pliant/runtime.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace kserve {

using Json = nlohmann::json;

// Also takes NaN, Infinity and -Infinity as Python writes them, and turns them into strings.
// Throws an HttpError for bad JSON, and for JSON that would take much more memory than its text.
Json ParseJson(std::string_view text);

// Never fails: a byte that is not UTF-8 becomes U+FFFD.
std::string ToText(const Json& value);

// The protocol's name, such as "FP32".
const char* DatatypeName(PliantDType dtype);

// The elements in `data`, which is flat or nested as `dims` says. Floats are rounded to the
// nearest. Any other value that `dtype` cannot hold is an HttpError, and so is a wrong count.
std::vector<std::byte> ReadElements(const Json& data, PliantDType dtype, const pliant::Dims& dims);

// Appends a flat array. JSON has no number for "NaN", "Infinity" and "-Infinity", so they are
// strings.
void AppendElements(const pliant::Tensor& tensor, std::string& text);

}  // namespace kserve

#endif  // KSERVE_SERVER_TENSOR_JSON_H_
