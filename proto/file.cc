#include "proto/file.h"

#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/xxhash.h"
#include "proto/atomic_write.h"
#include "shape_analysis/status.h"

namespace pliant::proto {
namespace {

// `File` is framed by hand, so that the weights never pass through protobuf, which would copy them.
// The framing is canonical: sizes and checksums decide every byte outside the program and weights.
constexpr absl::string_view kMagicField = "\x0a\x06PLIANT";
constexpr size_t kMaxFileBytes = std::numeric_limits<int32_t>::max();

enum WireType { kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
constexpr char Tag(int field, WireType type) { return static_cast<char>(field << 3 | type); }
constexpr char kVersionTag = Tag(File::kFormatVersionFieldNumber, kFixed32);
constexpr char kProgramChecksumTag = Tag(File::kProgramChecksumFieldNumber, kFixed64);
constexpr char kWeightsChecksumTag = Tag(File::kWeightsChecksumFieldNumber, kFixed64);
constexpr char kProgramTag = Tag(File::kProgramFieldNumber, kDelimited);
constexpr char kPaddingTag = Tag(File::kPaddingFieldNumber, kDelimited);
constexpr char kWeightsTag = Tag(File::kWeightsFieldNumber, kDelimited);

// Each of these follows a one-byte tag.
constexpr size_t kVersionAt = kMagicField.size() + 1;
constexpr size_t kProgramChecksumAt = kVersionAt + 4 + 1;
constexpr size_t kWeightsChecksumAt = kProgramChecksumAt + 8 + 1;
constexpr size_t kFixedHeaderBytes = kWeightsChecksumAt + 8;

// Lengths are varints of a fixed width, so that the padding does not depend on its own length.
constexpr size_t kLengthBytes = 5;
constexpr size_t kFieldHeadBytes = 1 + kLengthBytes;

uint64_t Checksum(absl::string_view bytes) {
  return llvm::xxh3_64bits(
      llvm::ArrayRef(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
}

void AppendFixed(std::string& out, char tag, uint64_t value, int bytes) {
  out += tag;
  for (int i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
}

std::string FieldHead(char tag, uint64_t length) {
  std::string head(1, tag);
  for (size_t i = 0; i < kLengthBytes; ++i) {
    head += static_cast<char>((length >> (7 * i) & 0x7f) | (i + 1 < kLengthBytes ? 0x80 : 0));
  }
  return head;
}

size_t PaddingBytes(size_t program_bytes) {
  const size_t before = kFixedHeaderBytes + program_bytes + 3 * kFieldHeadBytes;
  return (kWeightsAlignment - before % kWeightsAlignment) % kWeightsAlignment;
}

// All of the file that comes before the weights themselves.
absl::StatusOr<std::string> SerializeHead(const Artifact& artifact) {
  const size_t program_bytes = artifact.program.ByteSizeLong();
  const size_t padding = PaddingBytes(program_bytes);
  const size_t total =
      kFixedHeaderBytes + 3 * kFieldHeadBytes + program_bytes + padding + artifact.weights.size();
  if (total > kMaxFileBytes) {
    return absl::UnimplementedError(
        absl::StrCat("the compiled model would take ", total,
                     " bytes, but a .pliant file must be under 2 GiB; split the model in parts"));
  }
  const std::string program = artifact.program.SerializeAsString();
  // Serialising accepts what parsing refuses: text that is not UTF-8, and very deep nesting.
  if (!Program().ParseFromString(program)) {
    return absl::InvalidArgumentError(
        "the model cannot be stored: a name in it is not UTF-8, or its control flow is nested "
        "too deeply");
  }
  std::string head(kMagicField);
  AppendFixed(head, kVersionTag, kFormatVersion, 4);
  AppendFixed(head, kProgramChecksumTag, Checksum(program), 8);
  AppendFixed(head, kWeightsChecksumTag, Checksum(artifact.weights), 8);
  absl::StrAppend(&head, FieldHead(kProgramTag, program.size()), program,
                  FieldHead(kPaddingTag, padding), std::string(padding, '\0'),
                  FieldHead(kWeightsTag, artifact.weights.size()));
  return head;
}

// The errors below continue a sentence that starts with the file's name.

absl::Status Damaged(absl::string_view how) {
  return absl::DataLossError(
      absl::StrCat("is damaged: ", how, "; copy it again, or compile the model again"));
}

absl::Status Truncated(size_t size, absl::string_view part) {
  return absl::DataLossError(absl::StrCat("is truncated or damaged: it ends after ", size,
                                          " bytes, within its ", part,
                                          "; copy it again, or compile the model again"));
}

absl::Status ExplainMissingMagic(absl::string_view bytes) {
  if (bytes.empty()) return absl::DataLossError("is empty, not a compiled Pliant model");
  if (absl::StartsWith(kMagicField, bytes)) return Truncated(bytes.size(), "header");
  // An ONNX model starts with field 1, a small ir_version, and goes on with another field.
  if (bytes.size() > 2 && bytes[0] == 0x08 && bytes[1] > 0 && bytes[1] < 64 && bytes[2] != 'P') {
    return absl::InvalidArgumentError(
        "looks like an ONNX model, not a compiled one; compile it first with `pliant compile`");
  }
  return absl::InvalidArgumentError(
      "is not a compiled Pliant model, or its first bytes are damaged; `pliant compile` makes one");
}

absl::StatusOr<uint32_t> CheckHeader(absl::string_view bytes) {
  if (!HasMagic(bytes)) return ExplainMissingMagic(bytes);
  if (bytes.size() < kVersionAt + 4) return Truncated(bytes.size(), "header");
  const uint32_t version = llvm::support::endian::read32le(bytes.data() + kVersionAt);
  if (bytes[kVersionAt - 1] != kVersionTag || version == 0) {
    return Damaged("it has no format version");
  }
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("has format version ", version, ", newer than version ", kFormatVersion,
                     ", which this Pliant reads (or it is damaged); upgrade Pliant, or compile the "
                     "model again"));
  }
  if (bytes.size() < kFixedHeaderBytes) return Truncated(bytes.size(), "header");
  if (bytes[kProgramChecksumAt - 1] != kProgramChecksumTag ||
      bytes[kWeightsChecksumAt - 1] != kWeightsChecksumTag) {
    return Damaged("its header has no checksums");
  }
  return version;
}

// Reads the length-delimited field at `position`, and moves past it.
absl::StatusOr<absl::string_view> ReadField(absl::string_view bytes, size_t& position, char tag,
                                            absl::string_view part) {
  if (bytes.size() - position < kFieldHeadBytes) return Truncated(bytes.size(), part);
  const absl::string_view head = bytes.substr(position, kFieldHeadBytes);
  uint64_t length = 0;
  for (size_t i = 0; i < kLengthBytes; ++i) length |= uint64_t{head[1 + i] & 0x7fU} << (7 * i);
  if (head != FieldHead(tag, length) || length > kMaxFileBytes) {
    return Damaged(absl::StrCat("the start of its ", part, " is malformed"));
  }
  position += kFieldHeadBytes;
  if (bytes.size() - position < length) return Truncated(bytes.size(), part);
  position += length;
  return bytes.substr(position - length, length);
}

struct Parts {
  uint32_t version = 0;
  absl::string_view program;
  absl::string_view weights;
};

absl::StatusOr<Parts> Split(absl::string_view bytes, bool verify_weights) {
  using llvm::support::endian::read64le;
  Parts parts;
  PLIANT_ASSIGN_OR_RETURN(parts.version, CheckHeader(bytes));
  size_t position = kFixedHeaderBytes;
  PLIANT_ASSIGN_OR_RETURN(parts.program, ReadField(bytes, position, kProgramTag, "plan and code"));
  if (Checksum(parts.program) != read64le(bytes.data() + kProgramChecksumAt)) {
    return Damaged("the checksum of its plan and code does not match");
  }
  PLIANT_ASSIGN_OR_RETURN(const absl::string_view padding,
                          ReadField(bytes, position, kPaddingTag, "padding"));
  if (padding != std::string(PaddingBytes(parts.program.size()), '\0')) {
    return Damaged("the padding before its weights has changed");
  }
  PLIANT_ASSIGN_OR_RETURN(parts.weights, ReadField(bytes, position, kWeightsTag, "weights"));
  if (position != bytes.size()) {
    return Damaged(absl::StrCat(bytes.size() - position, " extra bytes follow its weights"));
  }
  if (verify_weights && Checksum(parts.weights) != read64le(bytes.data() + kWeightsChecksumAt)) {
    return Damaged("the checksum of its weights does not match");
  }
  return parts;
}

}  // namespace

absl::StatusOr<std::string> Serialize(const Artifact& artifact) {
  PLIANT_ASSIGN_OR_RETURN(std::string bytes, SerializeHead(artifact));
  bytes += artifact.weights;
  return bytes;
}

absl::Status WriteFile(const Artifact& artifact, const std::string& path) {
  PLIANT_ASSIGN_OR_RETURN(const std::string head, SerializeHead(artifact));
  const absl::string_view pieces[] = {head, artifact.weights};
  return WriteAtomically(path, pieces);
}

bool HasMagic(absl::string_view bytes) { return absl::StartsWith(bytes, kMagicField); }

absl::StatusOr<VerifiedFile> VerifiedFile::Open(const std::string& path,
                                                const ReadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(FileImage image,
                          options.copy ? FileImage::Read(path) : FileImage::Map(path));
  return Verify(std::move(image), absl::StrCat("'", path, "'"), options);
}

absl::StatusOr<VerifiedFile> VerifiedFile::FromBytes(absl::string_view bytes,
                                                     const ReadOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(FileImage image, FileImage::Copy(bytes));
  return Verify(std::move(image), "the model in memory", options);
}

absl::StatusOr<VerifiedFile> VerifiedFile::Verify(FileImage image, absl::string_view subject,
                                                  const ReadOptions& options) {
  const auto about_subject = [&](const absl::Status& status) {
    return absl::Status(status.code(), absl::StrCat(subject, " ", status.message()));
  };
  VerifiedFile file(std::move(image));
  const absl::StatusOr<Parts> parts = Split(file.image_.bytes(), options.verify_weights);
  if (!parts.ok()) return about_subject(parts.status());
  if (!file.program_.ParseFromArray(parts->program.data(), parts->program.size())) {
    return about_subject(Damaged("its plan cannot be parsed"));
  }
  file.weights_ = parts->weights;
  file.format_version_ = parts->version;
  return file;
}

}  // namespace pliant::proto
