#include "tensor_json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "http_server.h"

namespace kserve {
namespace {

constexpr int kMaxDepth = 64;
constexpr int kMaxParts = 1 << 20;  // Arrays, objects and strings, which each need an allocation

// float16 or bfloat16.
template <int kFractionBits>
struct Half {
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kMinExponent = 2 - (1 << (14 - kFractionBits));
  static constexpr int kInfinity = 0x8000 - kOne;

  explicit Half(double value) : bits(kInfinity + (std::isnan(value) ? kOne / 2 : 0)) {
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), kMinExponent);
      const int digits = std::lrint(std::ldexp(std::abs(value), kFractionBits - exponent));
      bits = std::min((exponent - kMinExponent) * kOne + digits, kInfinity);
    }
    if (std::signbit(value)) bits |= 0x8000;
  }
  operator float() const {
    const int rest = bits & 0x7FFF;
    if (rest > kInfinity) return NAN;
    const int scale = std::max(rest / kOne - 1, 0);
    const float size = std::ldexp(rest - scale * kOne, scale + kMinExponent - kFractionBits);
    return std::copysign(rest == kInfinity ? INFINITY : size, bits == rest ? 1.0f : -1.0f);
  }

  uint16_t bits;
};

enum class Bool : uint8_t {};  // Any byte but 0 is true, which a C++ bool does not allow.

// Calls `visit` with a value of the element type, and the protocol's name for it.
template <typename Visit>
auto WithType(PliantDType dtype, Visit visit) {
  // clang-format off
  switch (dtype) {
    case PLIANT_BOOL: return visit(Bool{}, "BOOL");
    case PLIANT_UINT8: return visit(uint8_t{}, "UINT8");
    case PLIANT_UINT16: return visit(uint16_t{}, "UINT16");
    case PLIANT_UINT32: return visit(uint32_t{}, "UINT32");
    case PLIANT_UINT64: return visit(uint64_t{}, "UINT64");
    case PLIANT_INT8: return visit(int8_t{}, "INT8");
    case PLIANT_INT16: return visit(int16_t{}, "INT16");
    case PLIANT_INT32: return visit(int32_t{}, "INT32");
    case PLIANT_INT64: return visit(int64_t{}, "INT64");
    case PLIANT_FLOAT16: return visit(Half<10>(0), "FP16");
    case PLIANT_BFLOAT16: return visit(Half<7>(0), "BF16");
    case PLIANT_FLOAT32: return visit(float{}, "FP32");
    case PLIANT_FLOAT64: return visit(double{}, "FP64");
    default: throw HttpError(501, std::string("this server lacks ") + PliantDTypeName(dtype));
  }
  // clang-format on
}

template <typename T>
std::optional<T> ToElement(const Json& value) {
  if constexpr (std::is_same_v<T, Bool>) {
    if (value.is_boolean()) return static_cast<Bool>(value.get<bool>());
  } else if constexpr (std::is_integral_v<T>) {
    const auto exactly = [](auto number) {
      return std::in_range<T>(number) ? std::optional<T>(number) : std::nullopt;
    };
    if (value.is_number_unsigned()) return exactly(value.get<uint64_t>());
    if (value.is_number_integer()) return exactly(value.get<int64_t>());
    // From 2^53 on, a number such as 1e17 may have been rounded as it was parsed.
    const double number = value.is_number() ? value.get<double>() : NAN;
    if (std::abs(number) < 0x1p53 && number == std::trunc(number)) {
      return exactly(static_cast<int64_t>(number));
    }
  } else if (value.is_number()) {
    const auto rounded = static_cast<T>(value.get<double>());
    if (std::isfinite(static_cast<double>(rounded))) return rounded;
  } else {
    if (value == "NaN") return static_cast<T>(NAN);
    if (value == "Infinity") return static_cast<T>(INFINITY);
    if (value == "-Infinity") return static_cast<T>(-INFINITY);
  }
  return std::nullopt;
}

template <typename T>
void ReadNested(const Json& data, std::span<const int64_t> dims, const char* type,
                std::vector<std::byte>& bytes) {
  if (dims.empty()) {
    const std::optional<T> element = ToElement<T>(data);
    if (!element) throw HttpError(400, type + (" cannot hold " + ToText(data).substr(0, 60)));
    const auto more = std::as_bytes(std::span(&*element, 1));
    bytes.insert(bytes.end(), more.begin(), more.end());
  } else if (data.is_array() && std::cmp_equal(data.size(), dims[0])) {
    for (const Json& part : data) ReadNested<T>(part, dims.subspan(1), type, bytes);
  } else {
    throw HttpError(400, "the shape needs an array of " + std::to_string(dims[0]) +
                             " where 'data' has " +
                             (data.is_array() ? "one of " + std::to_string(data.size()) : "none"));
  }
}

template <typename T>
void AppendElement(T value, std::string& text) {
  char digits[32];
  if constexpr (std::is_same_v<T, Bool>) {
    text += value == Bool{} ? "false" : "true";
  } else if constexpr (std::is_class_v<T>) {
    AppendElement<float>(value, text);
  } else if (!std::isfinite(value)) {
    text += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
  } else {
    const std::string_view number(digits, std::to_chars(digits, std::end(digits), value).ptr);
    text += number;
    // A reader would take -0 for an integer, and drop the sign.
    if (std::is_floating_point_v<T> && number.find_first_of(".e") == number.npos) text += ".0";
  }
}

}  // namespace

Json ParseJson(std::string_view text) {
  std::string strict;
  size_t copied = 0;
  int depth = 0;
  int parts = 0;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    if (text[i] == '"') {
      ++parts;
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (text[i] == '[' || text[i] == '{') {
      ++parts;
      if (++depth > kMaxDepth) throw HttpError(400, "the JSON is nested more than 64 deep");
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    } else if (text[i] == '\0') {  // The parser would take it for the end.
      throw HttpError(400, "the JSON has a NUL byte. Is Inference-Header-Content-Length right?");
    } else if (text[i] == 'N' || text[i] == 'I' || text[i] == '-') {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.substr(i).starts_with(word)) continue;
        strict.append(text, copied, i - copied).append("\"").append(word).append("\"");
        copied = i + word.size();
        i = copied - 1;
      }
    }
    if (parts > kMaxParts) {
      throw HttpError(413, "the JSON has over 2^20 arrays, objects and strings; send flat data");
    }
  }
  if (copied > 0) text = strict.append(text, copied);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw HttpError(400, "the request is not JSON: " + std::string(error.what()).substr(0, 300));
  }
}

std::string ToText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const char* DatatypeName(PliantDType dtype) {
  return WithType(dtype, [](auto, const char* name) { return name; });
}

std::vector<std::byte> ReadElements(const Json& data, PliantDType dtype, const pliant::Dims& dims) {
  int64_t count = std::ranges::count(dims, 0) == 0;
  for (const int64_t dim : dims) {
    if (__builtin_mul_overflow(count, dim, &count)) throw HttpError(400, "the shape is too large");
  }
  const bool flat = data.is_array() && (data.empty() || !data[0].is_array());
  // It grows with the elements that are there, whatever the shape claims.
  std::vector<std::byte> bytes;
  WithType(dtype, [&]<typename T>(T, const char* name) {
    ReadNested<T>(data, flat ? pliant::Dims{count} : dims, name, bytes);
  });
  return bytes;
}

void AppendElements(const pliant::Tensor& tensor, std::string& text) {
  text += '[';
  WithType(tensor.dtype(), [&]<typename T>(T, const char*) {
    for (const T value : std::span(static_cast<const T*>(tensor.data()), tensor.element_count())) {
      if (text.back() != '[') text += ',';
      AppendElement(value, text);
    }
  });
  text += ']';
}

}  // namespace kserve
