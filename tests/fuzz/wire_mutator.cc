// Makes libFuzzer mutate one field of a protobuf message at a time. Changing raw bytes nearly
// always breaks the lengths of the messages around them. It needs no schema: whatever parses as
// fields is taken for a message.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace pliant::fuzz {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr int kMaxDepth = 40;
constexpr int64_t kEdges[] = {0,         1,         -1,        2,         -2,        33,       4097,
                              INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 62, INT64_MAX, INT64_MIN};

struct Field {
  uint64_t tag = 0;
  uint64_t number = 0;        // Of a varint
  std::string bytes;          // Of any other field that is no message
  std::vector<Field> fields;  // Of a message

  int type() const { return static_cast<int>(tag & 7); }
};

std::optional<uint64_t> ReadVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const uint8_t byte = bytes.front();
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

void WriteVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Empty unless `bytes` are a message.
std::vector<Field> Parse(std::string_view bytes, int depth = 0) {
  std::vector<Field> fields;
  while (!bytes.empty() && depth < kMaxDepth) {
    Field& field = fields.emplace_back(Field{ReadVarint(bytes).value_or(0)});
    std::optional<uint64_t> value;
    if (field.type() == kVarint || field.type() == kDelimited) value = ReadVarint(bytes);
    if (field.type() == kFixed64) value = 8;
    if (field.type() == kFixed32) value = 4;
    if (field.tag < 8 || !value) return {};
    field.number = *value;
    if (field.type() == kVarint) continue;
    if (*value > bytes.size()) return {};
    if (field.type() == kDelimited) field.fields = Parse(bytes.substr(0, *value), depth + 1);
    if (field.fields.empty()) field.bytes = bytes.substr(0, *value);
    bytes.remove_prefix(*value);
  }
  return fields;
}

std::string Print(const std::vector<Field>& fields) {
  std::string out;
  for (const Field& field : fields) {
    WriteVarint(field.tag, out);
    const std::string payload = field.bytes + Print(field.fields);
    if (field.type() == kVarint) WriteVarint(field.number, out);
    if (field.type() == kDelimited) WriteVarint(payload.size(), out);
    out += payload;
  }
  return out;
}

struct Place {
  std::vector<Field>* siblings;
  size_t index;
  uint64_t path;  // A hash of the tags that lead here. Fields with the same one have the same type.

  Field& field() const { return (*siblings)[index]; }
};

void ListPlaces(std::vector<Field>& fields, uint64_t path, std::vector<Place>& places) {
  for (size_t i = 0; i < fields.size(); ++i) {
    places.push_back({&fields, i, path * 1000003 + fields[i].tag});
    ListPlaces(fields[i].fields, places.back().path, places);
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  // Changes one field of `message`, perhaps to one of `donor`'s. Neither is empty.
  void Mutate(std::vector<Field>& message, std::vector<Field> donor, bool must_borrow) {
    std::vector<Place> places;
    std::vector<Place> alike;
    ListPlaces(message, 0, places);
    ListPlaces(donor, 0, alike);
    const Place place = places[Below(places.size())];
    std::erase_if(alike, [&](const Place& other) { return other.path != place.path; });
    const size_t choice = Below(must_borrow ? 3 : 8);
    const auto position = place.siblings->begin() + place.index;
    if (choice < 3 && !alike.empty()) {
      const Field& borrowed = alike[Below(alike.size())].field();
      if (choice == 0) {
        place.siblings->insert(position + Below(2), borrowed);
      } else {
        place.field() = borrowed;
      }
    } else if (choice == 3) {
      place.siblings->erase(position);
    } else if (place.field().type() == kVarint) {
      place.field().number = Near(place.field().number);
    } else {
      MutateBytes(place.field());
    }
  }

 private:
  uint64_t Near(uint64_t number) {
    if (Below(3) == 0) return kEdges[Below(std::size(kEdges))];
    return (Below(2) == 0 ? number : 8) + Below(17) - 8;
  }

  void MutateBytes(Field& field) {
    std::string& bytes = field.bytes;
    bytes += Print(field.fields);
    field.fields.clear();
    const size_t size = bytes.size();
    if (size > 0 && size % 8 == 0 && Below(2) == 0) {  // Such as the raw data of a shape
      char* element = &bytes[Below(size / 8) * 8];
      uint64_t number = 0;
      std::memcpy(&number, element, 8);
      number = Near(number);
      std::memcpy(element, &number, 8);
      return;
    }
    const bool fixed = field.type() != kDelimited;
    bytes.resize(fixed ? size : size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    if (fixed) bytes.resize(size);
  }

  std::mt19937 random_;
};

std::vector<Field> Parse(const uint8_t* data, size_t size) {
  return Parse({reinterpret_cast<const char*>(data), size});
}

// The size written, or 0 if the message does not fit.
size_t Store(const std::vector<Field>& message, uint8_t* out, size_t max_size) {
  const std::string bytes = Print(message);
  if (bytes.size() > max_size) return 0;
  std::ranges::copy(bytes, out);
  return bytes.size();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Mutator mutator(seed);
  std::vector<Field> message = Parse(data, size);
  if (message.empty() || mutator.Below(16) == 0) return LLVMFuzzerMutate(data, size, max_size);
  mutator.Mutate(message, message, /*must_borrow=*/false);
  return Store(message, data, max_size);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t max_size,
                                            unsigned seed) {
  std::vector<Field> message = Parse(data, size);
  std::vector<Field> donor = Parse(other, other_size);
  if (message.empty() || donor.empty()) return 0;
  Mutator(seed).Mutate(message, std::move(donor), /*must_borrow=*/true);
  return Store(message, out, max_size);
}

}  // namespace pliant::fuzz
