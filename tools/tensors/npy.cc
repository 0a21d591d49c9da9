#include "tools/tensors/npy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  absl::string_view code;
  DType dtype;
};

constexpr TypeCode kTypeCodes[] = {
    {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
    {"i1", DType::kInt8},    {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},   {"u1", DType::kUInt8},   {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},  {"u8", DType::kUInt64},  {"b1", DType::kBool},
};

absl::Status Damaged(absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("is a damaged .npy file: ", why));
}

absl::Status Unsupported(absl::string_view what, absl::string_view advice) {
  return absl::InvalidArgumentError(
      absl::StrCat("holds ", what, ", which Pliant cannot read; ", advice));
}

// Reads the few Python literals that a header is made of.
class LiteralReader {
 public:
  explicit LiteralReader(absl::string_view text) : rest_(absl::StripAsciiWhitespace(text)) {}

  bool AtEnd() const { return rest_.empty(); }

  bool Consume(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<absl::string_view> String() {
    for (const absl::string_view quote : {"'", "\""}) {
      if (!Consume(quote)) continue;
      const absl::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      if (Consume(quote)) return text;
    }
    return std::nullopt;
  }

  std::optional<bool> Bool() {
    if (Consume("True")) return true;
    if (Consume("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<int64_t>> Sizes() {
    if (!Consume("(")) return std::nullopt;
    std::vector<int64_t> sizes;
    for (bool more = true; !Consume(")"); more = Consume(",")) {
      const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!more || !absl::SimpleAtoi(digits, &sizes.emplace_back())) return std::nullopt;
      rest_.remove_prefix(digits.size());
      Consume("L");  // Python 2 wrote its long integers so.
    }
    return sizes;
  }

 private:
  absl::string_view rest_;
};

struct Header {
  absl::string_view type;
  bool fortran_order = false;
  std::vector<int64_t> dims;
};

absl::StatusOr<Header> ParseHeader(absl::string_view text) {
  absl::Status malformed =
      Damaged("its header is not a dictionary of 'descr', 'fortran_order' and 'shape'");
  LiteralReader reader(text);
  std::optional<absl::string_view> type;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> dims;
  if (!reader.Consume("{")) return malformed;
  for (bool more = true; !reader.Consume("}"); more = reader.Consume(",")) {
    const std::optional<absl::string_view> key = reader.String();
    if (!more || !key || !reader.Consume(":")) return malformed;
    if (*key == "descr") {
      if (reader.Consume("[")) return Unsupported("a structured array", "save one field of it");
      type = reader.String();
    } else if (*key == "fortran_order") {
      fortran_order = reader.Bool();
    } else if (*key == "shape") {
      dims = reader.Sizes();
    } else {
      return malformed;
    }
  }
  if (!reader.AtEnd() || !type || !fortran_order || !dims) return malformed;
  return Header{*type, *fortran_order, *std::move(dims)};
}

// Removes all that precedes the data from `bytes`.
absl::StatusOr<Header> ConsumeHeader(absl::string_view& bytes) {
  absl::Status cut_off = Damaged("it ends within its header");
  if (!absl::ConsumePrefix(&bytes, kMagic)) return Damaged("it does not begin with \\x93NUMPY");
  if (bytes.size() < 2) return cut_off;
  const int major = static_cast<uint8_t>(bytes[0]);
  const int minor = static_cast<uint8_t>(bytes[1]);
  if (major < 1 || major > 3 || minor != 0) {
    return absl::InvalidArgumentError(absl::StrCat("is a .npy file of version ", major, ".", minor,
                                                   ", but Pliant reads 1.0, 2.0 and 3.0"));
  }
  bytes.remove_prefix(2);
  const size_t length_bytes = major == 1 ? 2 : 4;
  if (bytes.size() < length_bytes) return cut_off;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  bytes.remove_prefix(length_bytes);
  if (bytes.size() < length) return cut_off;
  const absl::string_view text = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return ParseHeader(text);
}

absl::StatusOr<DType> ParseType(absl::string_view type) {
  const absl::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const TypeCode& known : kTypeCodes) {
    if (known.code == code) return known.dtype;
  }
  if (absl::StartsWith(code, "O")) {
    return Unsupported("an array of Python objects",
                       "pad ragged rows, and convert it to a numeric type with astype()");
  }
  const std::string what = absl::StrCat("elements of type '", type, "'");
  if (code == "V1") return Unsupported(what, "if they are int4 or uint4, use an ONNX .pb tensor");
  if (code == "V2") return Unsupported(what, "if they are bfloat16, use an ONNX .pb tensor");
  return Unsupported(what, "convert them to floats, integers or bools with astype()");
}

void CopyFromFortranOrder(const char* source, Tensor& tensor) {
  const size_t element_bytes = ElementBytes(tensor.dtype());
  const absl::Span<const int64_t> dims = tensor.dims();
  std::vector<int64_t> strides(dims.size(), element_bytes);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];

  std::vector<int64_t> index(dims.size());
  int64_t offset = 0;
  for (size_t read = 0; read < tensor.bytes(); read += element_bytes) {
    std::memcpy(static_cast<char*>(tensor.data()) + offset, source + read, element_bytes);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      offset += strides[axis];
      if (++index[axis] < dims[axis]) break;
      offset -= strides[axis] * dims[axis];
      index[axis] = 0;
    }
  }
}

void SwapByteOrder(Tensor& tensor) {
  const size_t element_bytes = ElementBytes(tensor.dtype());
  char* const data = static_cast<char*>(tensor.data());
  for (size_t at = 0; at < tensor.bytes(); at += element_bytes) {
    std::reverse(data + at, data + at + element_bytes);
  }
}

}  // namespace

bool HasNpyMagic(absl::string_view bytes) { return absl::StartsWith(bytes, kMagic); }

absl::StatusOr<Tensor> DecodeNpy(absl::string_view bytes) {
  PLIANT_ASSIGN_OR_RETURN(const Header header, ConsumeHeader(bytes));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, ParseType(header.type));
  const std::optional<int64_t> needed = TensorBytes(dtype, header.dims);
  if (needed != static_cast<int64_t>(bytes.size())) {
    return Damaged(absl::StrCat("it has ", bytes.size(), " bytes of data, but ", DTypeName(dtype),
                                DimsToString(header.dims), " takes ",
                                needed ? absl::StrCat(*needed) : "more than 2^63"));
  }
  PLIANT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, header.dims));
  if (bytes.empty()) return tensor;
  if (header.fortran_order) {
    CopyFromFortranOrder(bytes.data(), tensor);
  } else {
    std::memcpy(tensor.data(), bytes.data(), bytes.size());
  }
  if (absl::StartsWith(header.type, ">")) SwapByteOrder(tensor);
  return tensor;
}

bool NpyCanHold(DType dtype) {
  return std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype) != std::end(kTypeCodes);
}

std::string NpyHeader(const TensorView& tensor) {
  PLIANT_CHECK(NpyCanHold(tensor.dtype));
  std::string text =
      absl::StrCat("{'descr': '", ElementBytes(tensor.dtype) == 1 ? "|" : "<",
                   std::ranges::find(kTypeCodes, tensor.dtype, &TypeCode::dtype)->code,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.dims, ", "),
                   tensor.dims.size() == 1 ? "," : "", "), }");
  // Spaces and a line break make the data start on a multiple of 64.
  const size_t unpadded = kMagic.size() + 4 + text.size() + 1;
  text.append((64 - unpadded % 64) % 64, ' ').push_back('\n');
  PLIANT_CHECK(text.size() <= UINT16_MAX);
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xFF),
                                          static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, text);
}

}  // namespace pliant::tools
